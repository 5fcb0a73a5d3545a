import type { Argument } from './batch-script.js';

/** Joining a text of this size to others would cost one more copy of it. */
const LONG_TEXT = 1024;

/** What ends the argument before, and announces one of this size. */
const headOf = (size: number) => `\r\n$${size}\r\n`;
const HEADS = Array.from({ length: LONG_TEXT }, (_, size) => headOf(size));

/**
 * A command in Redis's protocol. Once a command has a binary argument, as every batch does, ioredis
 * would measure each of the others three times and copy it by itself.
 *
 * @param ascii Takes each text's length for its size, and checks that for all of them together.
 */
export function encodeCommand(words: readonly Argument[], ascii = true): Buffer {
  // Short texts joined, and long or binary arguments, in turn.
  const parts: (string | Buffer)[] = [];
  let text = `*${words.length}`;
  for (const word of words) {
    const value = typeof word === 'number' ? String(word) : word;
    const size = ascii ? value.length : Buffer.byteLength(value);
    if (typeof value === 'string' && size < LONG_TEXT) text += HEADS[size]! + value;
    else {
      parts.push(text + headOf(size), value);
      text = '';
    }
  }
  parts.push(`${text}\r\n`);

  let bytes = 0;
  for (const part of parts) {
    const size = Buffer.byteLength(part);
    if (ascii && size !== part.length) return encodeCommand(words, false);
    bytes += size;
  }
  const buffer = Buffer.allocUnsafe(bytes);
  let at = 0;
  for (const part of parts) {
    // Node copies ASCII much faster as Latin-1.
    if (typeof part === 'string') at += buffer.write(part, at, ascii ? 'latin1' : 'utf8');
    else at += part.copy(buffer, at);
  }
  return buffer;
}
