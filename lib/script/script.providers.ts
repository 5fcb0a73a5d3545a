import type { Provider } from '@nestjs/common';

export const scriptProviders: Provider[] = [];
