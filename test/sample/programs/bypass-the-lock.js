// Preloaded into the demo's processes: it sends the lock strategy's buyers down the unprotected route.
import { subscribe } from 'node:diagnostics_channel';

subscribe('http.server.request.start', ({ request }) => {
  request.url = request.url.replace(/\/lock$/, '/unprotected');
});
