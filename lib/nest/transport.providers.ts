import type { Provider } from '@nestjs/common';
import { ErrorBinder } from './error-binder.js';
import { ErrorReporter } from './error-reporter.js';

/** What makes the package's errors reach clients in each transport's own form. */
export const transportProviders: Provider[] = [ErrorReporter, ErrorBinder];
