import { checkKeySize, encodePart } from '../common/keys.js';
import type { KeyPart } from '../common/keys.js';

const WHERE = 'key`...`';

/**
 * Builds a Redis key from a template. Each value is checked and escaped, so that it cannot be
 * missing, choose a hash tag, or reach another key.
 *
 * @example
 * const stock = key`sale:{${sku}}:stock`;
 */
export function key(text: TemplateStringsArray, ...parts: KeyPart[]): string {
  let built = text[0]!;
  for (let i = 0; i < parts.length; i++) built += encodePart(parts[i], WHERE) + text[i + 1]!;
  return checkKeySize(built, WHERE);
}
