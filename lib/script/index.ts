/**
 * Lua scripts and Redis functions.
 *
 * @module scripts
 */
export { AtomicScript, ScriptReply } from './atomic-script.decorator.js';
export type { AtomicScriptOptions } from './atomic-script.decorator.js';
export { defineFunction, defineScript } from './definition.js';
export type { FunctionOptions, ReplyParser, Script, ScriptOptions } from './definition.js';
export { key } from './key.js';
export type { ScriptArgument } from './script-call.js';
export type { LoadedScript } from './script-runner.js';
export { ScriptError } from './script.errors.js';
export type { ScriptingOptions, ScriptModuleOptions } from './script.options.js';
export { ScriptService } from './script.service.js';
export type { RunOnceInput, RunOnceResult, ScriptInput } from './script.service.js';
export { CrossSlotError } from '../redis/user-keys.js';
export type { RedisKey } from '../redis/user-keys.js';
