import { defineScript } from 'nestjs-interlock';
import { z } from 'zod';
import { luaFile } from '../lua-file.js';

export const overdueOrders = defineScript({
  name: 'overdue-orders',
  file: luaFile('overdue-orders'),
  parse: z.array(z.coerce.number()),
});
