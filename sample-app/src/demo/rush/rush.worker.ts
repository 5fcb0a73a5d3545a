// The crowd gets a thread of its own, so that it does not slow the event loop that it measures.
import { parentPort, workerData } from 'node:worker_threads';
import { rush } from './rush.js';
import type { RushPlan } from './rush.js';

parentPort?.postMessage(await rush(workerData as RushPlan));
