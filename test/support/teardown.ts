import 'reflect-metadata';
import { closeScope, openScope } from './cleanup.js';

beforeEach(openScope);
afterEach(closeScope);
afterAll(closeScope);
