import type { IncomingMessage } from 'node:http';
import { ForbiddenException, Injectable } from '@nestjs/common';
import type { CanActivate, ExecutionContext } from '@nestjs/common';

/** STAND-IN, not authorization: it lets in anyone who sends `x-role: admin`. */
@Injectable()
export class StandInAdminGuard implements CanActivate {
  canActivate(context: ExecutionContext): boolean {
    const { headers } = context.switchToHttp().getRequest<IncomingMessage>();
    if (headers['x-role'] !== 'admin') throw new ForbiddenException('Send x-role: admin');
    return true;
  }
}
