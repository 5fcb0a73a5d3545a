import { z } from 'zod';

const items = z.int().min(1).max(1_000_000);

export const saleIdSchema = z
  .string()
  .regex(/^[\w-]{1,64}$/, 'Use 1 to 64 of a-z A-Z 0-9 _ -')
  .meta({ example: 'demo' });

const terms = {
  id: saleIdSchema,
  title: z.string().min(1).max(200),
  priceCents: z.int().min(0).max(100_000_000),
  perBuyer: z.int().min(1).max(1000).default(1).describe('The most items that one buyer gets.'),
  payWithinSeconds: z.int().min(1).max(86_400).default(900),
};

export const newSaleSchema = z
  .strictObject({ ...terms, stock: items })
  .meta({ example: { id: 'teapots', title: 'Cast-iron teapot', priceCents: 3500, stock: 50 } });
export type NewSale = z.infer<typeof newSaleSchema>;

export const restockSchema = z.strictObject({ quantity: items.meta({ example: 20 }) });
export type Restock = z.infer<typeof restockSchema>;

export const saleSchema = z.object({
  ...terms,
  total: z.int().describe('Every item put on sale: stock plus sold.'),
  stock: z.int().describe('Items left.'),
  sold: z.int().describe('Items in orders that are created or paid.'),
  orders: z.object({ created: z.int(), paid: z.int(), cancelled: z.int() }),
});
export type Sale = z.infer<typeof saleSchema>;

export const auditQuerySchema = z.strictObject({
  count: z.coerce.number().int().min(1).max(1000).default(100),
  before: z
    .string()
    .regex(/^[1-9]\d{0,15}-\d{1,15}$/, 'Give the id of an entry')
    .optional()
    .describe('The id of the last entry of the page before.'),
});
export type AuditQuery = z.infer<typeof auditQuerySchema>;

export const auditEntrySchema = z.object({
  id: z.string().describe('The time in milliseconds, a dash and a sequence number.'),
  event: z.enum(['opened', 'restocked', 'created', 'paid', 'cancelled', 'expired']),
  quantity: z.coerce.number(),
  order: z.coerce.number().optional(),
  buyer: z.string().optional(),
});
export type AuditEntry = z.infer<typeof auditEntrySchema>;
