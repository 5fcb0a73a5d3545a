import { createParamDecorator } from '@nestjs/common';

/** A request that has passed the buyer guard. */
export interface SignedIn {
  user: { id: string };
}

/** The id of the signed-in buyer. */
export const Buyer = createParamDecorator(
  (_: unknown, context) => context.switchToHttp().getRequest<SignedIn>().user.id,
);
