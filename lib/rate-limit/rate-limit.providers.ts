import type { Provider } from '@nestjs/common';

export const rateLimitProviders: Provider[] = [];
