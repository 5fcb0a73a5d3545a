import { ConflictException, GoneException, NotFoundException } from '@nestjs/common';
import { defineScript } from 'nestjs-interlock';
import { luaFile } from '../lua-file.js';
import { keysOf } from '../sales/sale.keys.js';
import { noSale } from '../sales/sale.scripts.js';
import { parseOrder } from './order.schemas.js';

export const noOrder = () => new NotFoundException('You have no such order');

/** The KEYS that both scripts start with. */
export function orderKeys(saleId: string): string[] {
  const { sale, orders, buyers, unpaid, audit } = keysOf(saleId);
  return [sale, orders, buyers, unpaid, audit];
}

export const placeOrder = defineScript({
  name: 'place-order',
  file: luaFile('place-order'),
  parse: parseOrder,
  errors: {
    NO_SALE: noSale,
    OVER_CAP: () => new ConflictException('That is more than one buyer may have'),
    TOO_FEW_LEFT: () => new ConflictException('Fewer items are left than you asked for'),
    SOLD_OUT: () => new GoneException('Sold out'),
  },
});

export const cancelOrder = defineScript({
  name: 'cancel-order',
  file: luaFile('cancel-order'),
  parse: parseOrder,
  errors: {
    NO_ORDER: noOrder,
    ALREADY_PAID: () => new ConflictException('The order is paid'),
  },
});
