import type { KeySpace } from '../../redis/key-space.js';
import { lua } from '../../redis/program.js';
import type { Argument, Program } from '../../redis/program.js';
import { LOCK_LUA } from '../lua.generated.js';
import type { LockOperation } from './lock.operation.js';

/** Puts lock operations to `lua/lock.lua`. */
export class LockProgram implements Program<LockOperation> {
  readonly lua = lua(LOCK_LUA);
  /** Followed by a process's id, this is its wake-up channel. */
  readonly channel: string;

  constructor(private readonly space: KeySpace) {
    this.channel = `${space.prefix}wake:`;
  }

  encode(operations: readonly LockOperation[], keys: Argument[], args: Argument[], slot: number) {
    const start = this.space.keyIn(slot, 'lock:');
    const indexes = new Map<string, number>();
    const list: (string | number)[] = [];
    keys.push(this.space.keyIn(slot, 'fence'));
    for (const { action, key, token, ms, extra } of operations) {
      let index = indexes.get(key);
      if (index === undefined) indexes.set(key, (index = keys.push(start + key)));
      list.push(action, index, token, ms, extra);
    }
    args.push(keys.length, this.channel, JSON.stringify(list));
    if (this.space.clustered) keys.push(this.space.absentKeyIn(slot));
  }
}
