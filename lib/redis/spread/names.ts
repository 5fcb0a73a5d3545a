// What the features keep in the slot that `slotFor` gives: see docs/redis-keys.md.

/** A slot has one of each, and every slot that is split from it starts with a copy. */
export const SLOT_WIDE = ['fence', 'generation', 'clock'];

export const INDEXES = ['expiries:locks', 'expiries:runs', 'expiries:records'];

const PLACED = /^(?:lock|run):([^#]*)|^(?:attempts:)?limit:[^:]*:[^:]*:(.*)/s;

/** The lock's key, record's key or limit's subject that places the key of this name, if one does. */
export function ownerOf(name: string): string | undefined {
  const [, key, subject] = PLACED.exec(name) ?? [];
  return key ?? subject;
}

/** A lock's sorted sets are part of its state, although a batch may not declare them. */
export function withSets(name: string): string[] {
  const isLock = name.startsWith('lock:') && !name.includes('#');
  return isLock ? [name, `${name}#holders`, `${name}#fences`, `${name}#queue`] : [name];
}
