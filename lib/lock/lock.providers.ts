import type { Provider } from '@nestjs/common';

export const lockProviders: Provider[] = [];
