import { Injectable } from '@nestjs/common';
import { AtomicScript, defineScript, ScriptReply } from 'nestjs-interlock';
import { recordingLogger, startApp } from '../support/app.js';
import { startRedis } from '../support/servers.js';

const text = defineScript({ name: 'text', lua: `return '5'` });
const count = defineScript({ name: 'count', lua: `return '5'`, parse: Number });
const none = defineScript({ name: 'none', lua: 'return false' });

@Injectable()
class Shop {
  @AtomicScript(text)
  async wrong(@ScriptReply() left?: number) {
    return left;
  }

  @AtomicScript(text)
  @AtomicScript(count)
  async last(@ScriptReply() left?: number, @ScriptReply(text) _text?: string) {
    return left;
  }

  @AtomicScript(none)
  async missing(@ScriptReply() left?: number) {
    return left;
  }
}

test('a reply that does not fit its parameter is logged once, and the call goes on', async () => {
  const logger = recordingLogger();
  const { url } = await startRedis();
  const shop = (await startApp({ redis: url }, { providers: [Shop], logger })).get(Shop);
  const replies = [shop.wrong(), shop.wrong(), shop.last(), shop.missing()];
  expect(await Promise.all(replies)).toEqual(['5', '5', 5, null]);
  expect(logger.lines.filter((line) => line.startsWith('error'))).toEqual([
    expect.stringMatching(/Shop\.wrong: .* is a number, but the reply of "text" is a string/),
  ]);
});
