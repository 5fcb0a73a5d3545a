import { clearTimeout, setTimeout } from '../timers.js';

/** What a connection logs in with. */
export interface RedisCredentials {
  /** The ACL user. */
  username?: string;
  /** The password, or a token in its place. */
  password: string;
}

/** Gives the credentials for one connect. */
export type CredentialsProvider = () => RedisCredentials | Promise<RedisCredentials>;

/** The app's `credentials` function failed. `malformed` is a mistake that no retry mends. */
export class CredentialsError extends Error {
  constructor(
    problem: string,
    readonly malformed = false,
  ) {
    super(`"credentials" ${problem}`);
  }
}

/** `provider`, held to a deadline and with its answer checked. */
export function checked(provider: CredentialsProvider, timeoutMs: number) {
  return async (): Promise<RedisCredentials> => {
    let timer: NodeJS.Timeout | undefined;
    const late = new Promise<never>((_, reject) => {
      timer = setTimeout(reject, timeoutMs, new Error(`no answer in ${timeoutMs} ms`)).unref();
    });
    const given: Partial<RedisCredentials> | undefined = await Promise.race([
      Promise.resolve().then(provider),
      late,
    ])
      .catch((error: unknown) => {
        throw new CredentialsError(
          `failed: ${error instanceof Error ? error.message : String(error)}`,
        );
      })
      .finally(() => clearTimeout(timer));
    const { username, password } = given ?? {};
    if (typeof password === 'string' && password !== '' && typeof (username ?? '') === 'string') {
      return { username, password };
    }
    throw new CredentialsError(
      'must give { username, password }, of which the password is required.',
      true,
    );
  };
}
