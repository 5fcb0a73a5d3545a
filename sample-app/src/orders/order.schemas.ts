import { z } from 'zod';
import { saleIdSchema } from '../sales/sale.schemas.js';

export const newOrderSchema = z
  .strictObject({ quantity: z.int().min(1).max(1000).default(1) })
  .default({ quantity: 1 });
export type NewOrder = z.infer<typeof newOrderSchema>;

export const orderRefSchema = z.object({
  saleId: saleIdSchema,
  orderId: z.coerce
    .number()
    .int()
    .min(1)
    .meta({ example: 1, description: 'The id that Buy gave.' }),
});
export type OrderRef = z.infer<typeof orderRefSchema>;

export const ordersQuerySchema = z.strictObject({
  count: z.coerce.number().int().min(1).max(100).default(20),
  before: z.coerce
    .number()
    .int()
    .min(1)
    .optional()
    .describe('The id of the last order of the page before.'),
});
export type OrdersQuery = z.infer<typeof ordersQuerySchema>;

export const orderSchema = z.object({
  id: z.int(),
  buyer: z.string(),
  quantity: z.int(),
  amountCents: z.int(),
  status: z.enum(['created', 'paid', 'cancelled']),
  expired: z.boolean().optional().describe('Whether it was cancelled because its time ran out.'),
  payByMs: z.int().describe('When an unpaid order goes back to stock, as Unix time.'),
});
export type Order = z.infer<typeof orderSchema>;

/** Reads an order as Redis keeps it. Fields that are not for clients are dropped. */
export function parseOrder(json: unknown): Order {
  return orderSchema.parse(JSON.parse(String(json)));
}
