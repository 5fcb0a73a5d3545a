import type { IncomingMessage } from 'node:http';
import { applyDecorators, UseGuards } from '@nestjs/common';
import { ApiResponse, ApiSecurity } from '@nestjs/swagger';
import { RateLimited } from 'nestjs-interlock';
import { config } from '../config.js';
import type { SignedIn } from './buyer.decorator.js';
import { StandInBuyerGuard } from './stand-in-buyer.guard.js';

type BuyerRequest = IncomingMessage & SignedIn;

/**
 * Asks for a signed-in buyer within both limits. The limits are named, so all such routes share
 * their counts. The one per IP is checked before sign-in and the one per buyer after it.
 */
export function BuyerRoutes(): ClassDecorator {
  return applyDecorators(
    UseGuards(StandInBuyerGuard),
    RateLimited({ name: 'ip', limit: config.REQUESTS_PER_IP_PER_MINUTE, window: '1m' }),
    RateLimited({
      name: 'buyer',
      limit: 10,
      window: '10s',
      byRequest: (request: BuyerRequest) => request.user.id,
      // Looking at an order must not use up the right to pay for it.
      skip: (request: BuyerRequest) => request.method === 'GET',
    }),
    ApiSecurity('buyer'),
    ApiResponse({ status: 401, description: 'No buyer is named.' }),
  );
}
