import { startApp } from './start-app.js';

const app = await startApp();
app.enableShutdownHooks();
