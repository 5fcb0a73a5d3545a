import type { Provider } from '@nestjs/common';

export const transactionProviders: Provider[] = [];
