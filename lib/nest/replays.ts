import type { ExecutionContext } from '@nestjs/common';
import { Attachment } from '../common/attachment.js';
import { identityOf } from './execution-context.js';
import type { Call } from './layer.js';

// How the feature that replays a result tells the one that has charged for the work. It goes by the
// call or request, and not by async context, where a nested method's replay would pass for its caller's.

/** By a method's `Call`, or by a request's `identityOf`. */
export const replayWatchers = new Attachment<{ replayed(): void }>();

/** Tells that a call, and its request, do no work: they get an earlier result, or a refusal of their key. */
export function tellReplay(call: Call, context?: ExecutionContext): void {
  replayWatchers.get(call)?.replayed();
  if (context) replayWatchers.get(identityOf(context))?.replayed();
}
