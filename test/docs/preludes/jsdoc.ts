// What the `@example` comments in `lib/` take for granted.
import type { Key, RateLimitPolicy, Script } from 'nestjs-interlock';

export { DocumentBuilder, SwaggerModule } from '@nestjs/swagger';
export { HealthCheckService } from '@nestjs/terminus';
export { ThrottlerModule } from '@nestjs/throttler';
export * from 'nestjs-interlock/dashboard';
export * from 'nestjs-interlock/opentelemetry';
export * from 'nestjs-interlock/swagger';
export * from 'nestjs-interlock/terminus';
export * from 'nestjs-interlock/testing';
export * from 'nestjs-interlock/throttler';
export { AuthGuard as AdminGuard } from './shared.js';
export { OrderService } from './testing.js';

type Work = (...args: unknown[]) => Promise<void>;

export declare const id: string, from: string, to: string, team: string, tenant: string;
export declare const requestId: string, keys: string[], args: string[], estimate: number;
export declare const event: { id: string }, order: { id: string }, vendor: { id: string };
export declare const request: { ip: string };
export declare const job: { data: { lockToken: string } };
export declare const usage: { totalTokens: number };
export declare const buy: Script<number>, restock: Script;
export declare const login: RateLimitPolicy, tokens: RateLimitPolicy;
export declare const perUser: RateLimitPolicy, perTeam: RateLimitPolicy;
export declare const finishExport: Work, fulfil: Work, relayNextBatch: Work, transfer: Work;
export declare const db: { update: Work; credit: Work };
export declare const stock: { reserve: Work };
export declare const payments: { charge: Work };
export declare const model: { complete(prompt: string): Promise<{ usage: typeof usage }> };
export declare const wasCharged: (key: Key) => Promise<boolean>;
