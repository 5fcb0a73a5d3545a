import type { INestApplication } from '@nestjs/common';
import { DocumentBuilder, SwaggerModule } from '@nestjs/swagger';
import { documentInterlock } from 'nestjs-interlock/swagger';

const header = (name: string, description: string) =>
  ({ type: 'apiKey', in: 'header', name, description }) as const;

const buyer = header('x-user-id', 'Stand-in for a login: any name.');
const admin = header('x-role', 'Stand-in for a role check: the word "admin".');

/** Runs in the browser, which takes a header as bytes and so refuses most of Unicode. */
function sendNameAsUtf8(request: { headers: Record<string, string> }) {
  const name = request.headers['x-user-id'];
  if (name) request.headers['x-user-id'] = String.fromCharCode(...new TextEncoder().encode(name));
  return request;
}

/** Serves the OpenAPI pages at `/docs`. */
export function describeApi(app: INestApplication): void {
  const base = new DocumentBuilder()
    .setTitle('Flash sale')
    .setDescription(
      'The sample app of nestjs-interlock. You are signed in as the buyer `guest`, and as an admin. ' +
        'To be another buyer, press Authorize.',
    )
    .addSecurity('buyer', buyer)
    .addSecurity('admin', admin)
    .addGlobalResponse(
      { status: 400, description: 'The request is not valid. The message says why.' },
      { status: 503, description: 'Redis does not answer, or the app is shutting down.' },
    )
    .build();
  const document = () => documentInterlock(app, SwaggerModule.createDocument(app, base));
  SwaggerModule.setup('docs', app, document, {
    swaggerOptions: {
      // Or the page would send the document's address to an outside validator.
      validatorUrl: null,
      authAction: {
        buyer: { name: 'buyer', schema: buyer, value: 'guest' },
        admin: { name: 'admin', schema: admin, value: 'admin' },
      },
      requestInterceptor: sendNameAsUtf8,
      // The curl command that the page shows has the name as it was typed.
      showMutatedRequest: false,
    },
  });
}
