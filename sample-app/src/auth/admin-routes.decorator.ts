import { applyDecorators, UseGuards } from '@nestjs/common';
import { ApiResponse, ApiSecurity } from '@nestjs/swagger';
import { StandInAdminGuard } from './stand-in-admin.guard.js';

/** Asks for an admin. */
export function AdminRoutes(): ClassDecorator {
  return applyDecorators(
    UseGuards(StandInAdminGuard),
    ApiSecurity('admin'),
    ApiResponse({ status: 403, description: 'The caller is no admin.' }),
  );
}
