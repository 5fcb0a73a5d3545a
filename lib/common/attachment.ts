/**
 * A value that goes with a short-lived object, such as a request, and is kept on that object. In a
 * WeakMap, a value that refers to its key outlives V8's minor collections, and the request with it.
 */
export class Attachment<V> {
  private readonly name = Symbol('nestjs-interlock');

  get(owner: object | undefined): V | undefined {
    return (owner as Record<symbol, V | undefined> | undefined)?.[this.name];
  }

  set(owner: object, value: V | undefined): void {
    (owner as Record<symbol, V | undefined>)[this.name] = value;
  }
}
