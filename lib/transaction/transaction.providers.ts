import type { Provider } from '@nestjs/common';
import { TransactionService } from './transaction.service.js';

export const transactionProviders: Provider[] = [TransactionService];
