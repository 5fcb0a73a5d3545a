import { once } from 'node:events';
import { Agent, request } from 'node:http';
import type { IncomingMessage } from 'node:http';
import { text } from 'node:stream/consumers';

const HEADERS = { 'x-role': 'admin', 'content-type': 'application/json' };
const TIMEOUT_MS = 5000;

/** Calls instances of this app in turn. It knows ports only, so it cannot reach another host. */
export class LoopbackClient {
  private readonly agent = new Agent({ keepAlive: true });
  private calls = 0;

  constructor(private readonly ports: readonly number[]) {}

  async send(method: string, path: string, body?: object) {
    const port = this.ports[this.calls++ % this.ports.length];
    const target = { host: '127.0.0.1', port, path, method };
    const sent = request({ ...target, agent: this.agent, headers: HEADERS, timeout: TIMEOUT_MS });
    sent.on('timeout', () => sent.destroy(new Error(`${path} gave no answer`)));
    // `once` and `text` report errors. Without a listener, one during the body would be thrown.
    sent.on('error', () => {});
    sent.end(body && JSON.stringify(body));
    const [response] = (await once(sent, 'response')) as [IncomingMessage];
    return { status: response.statusCode ?? 0, body: await text(response) };
  }

  async json<T>(method: string, path: string, body?: object): Promise<T> {
    const answer = await this.send(method, path, body);
    if (answer.status >= 300) throw new Error(`${path} gave ${answer.status}: ${answer.body}`);
    return JSON.parse(answer.body) as T;
  }

  close(): void {
    this.agent.destroy();
  }
}
