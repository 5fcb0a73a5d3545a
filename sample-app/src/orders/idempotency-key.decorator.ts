import type { IncomingMessage } from 'node:http';
import { createParamDecorator } from '@nestjs/common';
import { z } from 'zod';

const header = createParamDecorator(
  (_: unknown, context) =>
    context.switchToHttp().getRequest<IncomingMessage>().headers['idempotency-key'],
);

const schema = z
  .string()
  .regex(/^.{1,255}$/, 'Idempotency-Key must have 1 to 255 characters')
  .optional();

/** The checked `Idempotency-Key` header, if the request has one. */
export const IdempotencyKey = (): ParameterDecorator => header({ schema });
