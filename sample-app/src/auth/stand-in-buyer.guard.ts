import { isUtf8 } from 'node:buffer';
import type { IncomingMessage } from 'node:http';
import { BadRequestException, Injectable, UnauthorizedException } from '@nestjs/common';
import type { CanActivate, ExecutionContext } from '@nestjs/common';
import type { SignedIn } from './buyer.decorator.js';

const MAX_NAME_LENGTH = 200;

/** STAND-IN, not authentication: it believes the `x-user-id` header. Yours must set `user.id`. */
@Injectable()
export class StandInBuyerGuard implements CanActivate {
  canActivate(context: ExecutionContext): boolean {
    const request = context.switchToHttp().getRequest<IncomingMessage & SignedIn>();
    const header = request.headers['x-user-id'];
    if (typeof header !== 'string' || header === '') {
      throw new UnauthorizedException('Name the buyer in the x-user-id header');
    }
    // Node reads a header as Latin-1, and most clients send UTF-8.
    const bytes = Buffer.from(header, 'latin1');
    const id = isUtf8(bytes) ? bytes.toString() : header;
    if (id.length > MAX_NAME_LENGTH) {
      throw new BadRequestException(`x-user-id is over ${MAX_NAME_LENGTH} characters`);
    }
    request.user = { id };
    return true;
  }
}
