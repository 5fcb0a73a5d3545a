import type { IncomingHttpHeaders } from 'node:http';

interface UploadedFile {
  fieldname?: string;
  originalname?: string;
  size?: number;
  buffer?: Buffer;
}

/** What Express's and Fastify's requests have in common, and what multer adds. */
interface HttpRequest {
  method: string;
  originalUrl: string;
  headers: IncomingHttpHeaders;
  body?: unknown;
  file?: unknown;
  files?: unknown;
}

/** Such a body is parsed by an interceptor, which has not run when the request's layers begin. */
export const isMultipart = (request: unknown): boolean =>
  /^multipart\//i.test((request as HttpRequest).headers['content-type'] ?? '');

/** Leaves out what differs between two uploads of one file, such as its temporary path. */
function uploadsOf({ file, files }: HttpRequest): unknown[] {
  if (!file && !files) return [];
  const all = [file, typeof files === 'object' && Object.values(files ?? {})].flat(2);
  return all.flatMap((each) => {
    if (typeof each !== 'object' || each === null) return [];
    const { fieldname, originalname, size, buffer } = each as UploadedFile;
    return [[fieldname, originalname, size, buffer]];
  });
}

/** A route's default fingerprint. It is the same on Express and Fastify. */
export function contentOf(given: unknown): unknown {
  const request = given as HttpRequest;
  const { method, originalUrl, headers, body } = request;
  const [path] = originalUrl.split('?', 1) as [string];
  const query = new URLSearchParams(originalUrl.slice(path.length));
  query.sort();
  // Of a body that the handler reads by itself, only the length is known.
  const unread = isMultipart(request) ? undefined : Number(headers['content-length'] ?? 0);
  return [method, path, String(query), body, body === undefined && unread, uploadsOf(request)];
}
