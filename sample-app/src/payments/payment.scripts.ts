import { ConflictException } from '@nestjs/common';
import { defineScript } from 'nestjs-interlock';
import { luaFile } from '../lua-file.js';
import { parseOrder } from '../orders/order.schemas.js';
import { noOrder } from '../orders/order.scripts.js';

const errors = {
  NO_ORDER: noOrder,
  ORDER_CANCELLED: () => new ConflictException('The order is cancelled'),
  STALE_FENCE: () => new ConflictException('A later attempt took over this payment'),
};

export const beginPayment = defineScript({
  name: 'begin-payment',
  file: luaFile('begin-payment'),
  parse: parseOrder,
  errors,
});

export const finishPayment = defineScript({
  name: 'finish-payment',
  file: luaFile('finish-payment'),
  parse: parseOrder,
  errors,
});
