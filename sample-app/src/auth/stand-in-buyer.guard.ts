import { isUtf8 } from 'node:buffer';
import type { IncomingMessage } from 'node:http';
import { BadRequestException, Injectable, UnauthorizedException } from '@nestjs/common';
import type { CanActivate, ExecutionContext } from '@nestjs/common';
import type { SignedIn } from './buyer.decorator.js';

const MAX_NAME_LENGTH = 200;

/** One spelling for names that read the same, or each would get a cap and a limit of its own. */
function nameIn(header: string): string {
  // Node reads a header as Latin-1, and most clients send UTF-8.
  const bytes = Buffer.from(header, 'latin1');
  return (isUtf8(bytes) ? bytes.toString() : header)
    .replace(/\p{Default_Ignorable_Code_Point}/gu, '')
    .normalize('NFKC')
    .replace(/\p{White_Space}+/gu, ' ')
    .trim();
}

/** STAND-IN, not authentication: it believes the `x-user-id` header. Yours must set `user.id`. */
@Injectable()
export class StandInBuyerGuard implements CanActivate {
  canActivate(context: ExecutionContext): boolean {
    const request = context.switchToHttp().getRequest<IncomingMessage & SignedIn>();
    const id = nameIn(String(request.headers['x-user-id'] ?? ''));
    if (id === '') throw new UnauthorizedException('Name the buyer in the x-user-id header');
    if (id.length > MAX_NAME_LENGTH) {
      throw new BadRequestException(`x-user-id is over ${MAX_NAME_LENGTH} characters`);
    }
    request.user = { id };
    return true;
  }
}
