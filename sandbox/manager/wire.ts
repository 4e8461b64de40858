/** Requests, replies, and Manager's JSON decoding and error formats. */

export interface ApiRequest {
  readonly method: string;
  /** With `/api/v1` and the query. */
  readonly path: string;
  readonly body?: string;
}

export interface ApiReply {
  readonly status: number;
  readonly location?: string;
  readonly body: string;
  /** The number of manifests that Manager downloaded, sequentially, for this reply. */
  readonly manifestCount?: number;
  /** Milliseconds between handling the request and sending this reply. */
  readonly delay?: number;
}

export const API_PREFIX = '/api/v1';
export const NIL_ID = '00000000-0000-0000-0000-000000000000';

/** An error reply. One without a message has no body, like a handler that panicked. */
export class HttpError extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

export const createBadRequestError = (message: string): HttpError => new HttpError(400, message);
export const createInternalError = (message: string): HttpError => new HttpError(500, message);
export const createNotFoundError = (resource: string): HttpError =>
  new HttpError(404, `get resource: ${resource}: not found`);
export const quote = (text: string): string => JSON.stringify(text);
export const buildJsonReply = (value: unknown): ApiReply => ({ status: 200, body: JSON.stringify(value) });
export const EMPTY_REPLY: ApiReply = { status: 200, body: '' };

/** Runs `callback`, and prepends `prefix` to the message of any `HttpError`. */
export function withErrorPrefix<T>(prefix: string | (() => string), callback: () => T): T {
  try {
    return callback();
  } catch (error) {
    if (!(error instanceof HttpError) || !error.message) throw error;
    throw new HttpError(error.status, `${typeof prefix === 'string' ? prefix : prefix()}: ${error.message}`);
  }
}

export const withDecodeErrorPrefix = <T>(callback: () => T): T =>
  withErrorPrefix('malformed request', callback);

export function buildErrorReply(status: number, message: string): ApiReply {
  return { status, body: message && JSON.stringify({ message, details: '', trace_id: 'simulated' }) };
}

export function parseJson(text: string | undefined): unknown {
  if (!text?.trim()) throw createBadRequestError('EOF');
  try {
    return JSON.parse(text);
  } catch {
    throw createBadRequestError(formatGoJsonError(text));
  }
}

/** Formats Go's error for invalid JSON. Exact for cron expressions, whose errors quote it. */
export function formatGoJsonError(text: string): string {
  const start = text.trimStart();
  const literal = ['null', 'true', 'false'].find((word) => word[0] === start[0]);
  const mismatchIndex = literal ? [...literal].findIndex((letter, i) => letter !== start[i]) : -1;
  if (literal && mismatchIndex > 0) {
    return `invalid character '${start[mismatchIndex] ?? ' '}' in literal ${literal} (expecting '${literal[mismatchIndex]}')`;
  }
  if (/^[{["]/.test(start)) return 'unexpected EOF';
  const number = /^(?:0|[1-9]\d*)\s*/.exec(start)?.[0];
  return number
    ? `invalid character '${start[number.length] ?? ' '}' after top-level value`
    : `invalid character '${start[0] ?? ' '}' looking for beginning of value`;
}

export const isId = (text: string): boolean => /^[\da-f]{8}(-?[\da-f]{4}){3}-?[\da-f]{12}$/i.test(text);

/** Formats the first 30 digits of `hex` as a version 4 UUID. */
export const formatUuid = (hex: string): string =>
  hex.replace(/^(.{8})(.{4})(.{3})(.{3})(.{12}).*/, '$1-$2-4$3-8$4-$5');

export function parseId(text: string): string {
  if (!isId(text)) throw createBadRequestError(`invalid UUID ${quote(text)}`);
  return text.toLowerCase().replace(/^(.{8})-?(.{4})-?(.{4})-?(.{4})-?/, '$1-$2-$3-$4-');
}

export function parseBooleanParameter(query: URLSearchParams, name: string, defaultValue = false): boolean {
  const text = query.get(name);
  if (!text) return defaultValue;
  if (/^(1|t|T|true|TRUE|True)$/.test(text)) return true;
  if (/^(0|f|F|false|FALSE|False)$/.test(text)) return false;
  throw createBadRequestError(`malformed request: strconv.ParseBool: parsing ${quote(text)}: invalid syntax`);
}

export function getJsonKind(value: unknown): string {
  if (Array.isArray(value)) return 'array';
  return typeof value === 'boolean' ? 'bool' : typeof value;
}

/** The fields of a JSON object, read as Go reads a struct: null is absent and a wrong type is a 400. */
export class GoStructReader {
  readonly #name: string;
  readonly #fields: Readonly<Record<string, unknown>>;

  constructor(name: string, value: unknown) {
    if (getJsonKind(value ?? {}) !== 'object') {
      throw createBadRequestError(
        `json: cannot unmarshal ${getJsonKind(value)} into Go value of type ${name}`,
      );
    }
    this.#name = name;
    this.#fields = (value ?? {}) as Record<string, unknown>;
  }

  getRaw(key: string): unknown {
    return this.#fields[key];
  }

  getString(key: string, type = 'string'): string | undefined {
    return this.#checkKind(key, this.getRaw(key), 'string', type) as string | undefined;
  }

  getBool(key: string): boolean | undefined {
    return this.#checkKind(key, this.getRaw(key), 'bool', 'bool') as boolean | undefined;
  }

  getFloat(key: string, type = 'float64'): number | undefined {
    return this.#checkKind(key, this.getRaw(key), 'number', type) as number | undefined;
  }

  getInt(key: string, type = 'int'): number | undefined {
    const value = this.getFloat(key, type);
    if (value !== undefined && !Number.isInteger(value))
      throw this.#createTypeError(key, `number ${value}`, type);
    return value;
  }

  getStrings(key: string, type = 'string'): string[] | undefined {
    const list = this.#checkKind(key, this.getRaw(key), 'array', `[]${type}`) as unknown[] | undefined;
    return list?.map((item) => (this.#checkKind(key, item, 'string', type) as string | undefined) ?? '');
  }

  getMap(key: string): Record<string, string> | undefined {
    const map = this.#checkKind(key, this.getRaw(key), 'object', 'map[string]string') as object | undefined;
    for (const item of Object.values(map ?? {})) this.#checkKind(key, item, 'string', 'string');
    return map && Object.fromEntries(Object.entries(map).map(([k, v]) => [k, (v as string | null) ?? '']));
  }

  #checkKind(key: string, value: unknown, kind: string, type: string): unknown {
    if (value === undefined || value === null) return undefined;
    if (getJsonKind(value) !== kind) throw this.#createTypeError(key, getJsonKind(value), type);
    return value;
  }

  #createTypeError(key: string, kind: string, type: string): HttpError {
    return createBadRequestError(
      `json: cannot unmarshal ${kind} into Go struct field ${this.#name}.${key} of type ${type}`,
    );
  }
}
