import { Test } from '@nestjs/testing';
import { InterlockTester, InterlockTestingModule } from 'nestjs-interlock/testing';
import { onCleanup } from '../support/cleanup.js';

/** Compiles a module as a user's unit test does, with no `init()`. */
export async function compile({ options = {}, ...metadata }: any = {}) {
  const imports = [InterlockTestingModule.forRoot(options)];
  const module = await Test.createTestingModule({ imports, ...metadata }).compile();
  onCleanup(() => module.close());
  return { module, tester: module.get(InterlockTester) };
}
