import { z } from 'zod';

export const strategySchema = z
  .enum(['unprotected', 'watch', 'lock', 'script'])
  .meta({ example: 'script' });
export type Strategy = z.infer<typeof strategySchema>;

const count = z.int().min(1).max(5000);

export const newRoundSchema = z.strictObject({ stock: count });
export type NewRound = z.infer<typeof newRoundSchema>;

/** All that a request may say about a rush. It has no say in where the crowd goes. */
export const crowdSchema = z
  .strictObject({ buyers: count.default(1000), stock: count.default(500) })
  .prefault({});
export type Crowd = z.infer<typeof crowdSchema>;

export const rushResultSchema = z.object({
  strategy: strategySchema,
  buyers: z.int().describe('Fewer than were asked for, if time ran out.'),
  stock: z.int(),
  sold: z.int().describe('As counted in Redis.'),
  oversold: z.int(),
  failed: z.int().describe('Buyers who got neither an item nor "sold out".'),
  perSecond: z.int(),
  p99Ms: z.number(),
});
export type RushResult = z.infer<typeof rushResultSchema>;
