import { ConflictException, NotFoundException } from '@nestjs/common';
import { defineScript } from 'nestjs-interlock';
import { luaFile } from '../lua-file.js';

export const noSale = () => new NotFoundException('There is no such sale');
export const saleExists = () => new ConflictException('A sale with this id exists');

export const createSale = defineScript({
  name: 'create-sale',
  file: luaFile('create-sale'),
  errors: { SALE_EXISTS: saleExists },
});

export const restock = defineScript({
  name: 'restock',
  file: luaFile('restock'),
  errors: { NO_SALE: noSale },
});
