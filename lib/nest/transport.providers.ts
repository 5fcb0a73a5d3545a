import type { Provider } from '@nestjs/common';

/** What makes the package's errors reach clients in each transport's own form. */
export const transportProviders: Provider[] = [];
