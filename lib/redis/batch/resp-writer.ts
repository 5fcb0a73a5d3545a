import type { Argument } from './batch-script.js';

/** Joining a text of this size to others would cost one more copy of it. */
const LONG_TEXT = 1024;

/**
 * Puts one command into Redis's protocol. Once a command has a binary argument, as every batch does,
 * ioredis would measure each of the others three times and copy it by itself.
 */
export class RespWriter {
  private count = 0;
  private bytes = 0;
  /** Short texts joined, and long or binary arguments, in turn. Then the text after the last of those. */
  private readonly parts: (string | Buffer)[] = [];
  private text = '';
  /** So far all text is ASCII, which Node copies much faster as Latin-1. */
  private ascii = true;

  add(argument: Argument): this {
    const value = typeof argument === 'number' ? String(argument) : argument;
    const size = typeof value === 'string' ? Buffer.byteLength(value) : value.length;
    const head = `$${size}\r\n`;
    this.count++;
    this.bytes += head.length + size + 2;
    if (size !== value.length) this.ascii = false;
    if (typeof value === 'string' && size < LONG_TEXT) this.text += `${head}${value}\r\n`;
    else {
      this.parts.push(this.text + head, value);
      this.text = '\r\n';
    }
    return this;
  }

  addAll(list: readonly Argument[]): this {
    for (const argument of list) this.add(argument);
    return this;
  }

  toBuffer(): Buffer {
    const head = `*${this.count}\r\n`;
    const buffer = Buffer.allocUnsafe(head.length + this.bytes);
    const encoding = this.ascii ? 'latin1' : 'utf8';
    let at = 0;
    let before = head;
    for (const part of this.parts) {
      if (typeof part === 'string') at += buffer.write(before + part, at, encoding);
      else {
        buffer.set(part, at);
        at += part.length;
      }
      before = '';
    }
    buffer.write(before + this.text, at, encoding);
    return buffer;
  }
}
