import { z } from 'zod';

const whole = z.coerce.number().int();

const environment = z.object({
  PORT: whole.min(0).max(65_535).default(3000),
  REDIS_URL: z.string().default('redis://127.0.0.1:6379'),
  // Roomy, because every buyer of a demo has the same address.
  REQUESTS_PER_IP_PER_MINUTE: whole.min(1).default(30_000),
  // Under a lock's default wait of 10 s, so that the next in line outlasts a partner that hangs.
  PARTNER_TIMEOUT_MS: whole.min(1).max(600_000).default(8000),
  STAND_IN_PAYMENT_MS: whole.min(0).default(2500),
});

// `PORT=` means unset, not port 0.
const given = Object.entries(process.env).filter(([, value]) => value !== '');
const { data, error } = environment.safeParse(Object.fromEntries(given));
if (!data) throw new Error(`Bad environment variables:\n${z.prettifyError(error)}`);

export const config = data;
