export type JsonObject = Readonly<Record<string, unknown>>;

export const isRecord = (value: unknown): value is JsonObject =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

/** `asString`, `asArray` and `filterRecords` read unvalidated JSON: a value of another type counts as empty. */
export const asString = (value: unknown): string => (typeof value === 'string' ? value : '');
export const asArray = (value: unknown): readonly unknown[] => (Array.isArray(value) ? value : []);
export const filterRecords = (list: unknown): JsonObject[] => asArray(list).filter(isRecord);

/** Undefined for text that is not JSON. The parser's own error quotes the text, which may hold a token. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

export function parseJsonObject(text: string): JsonObject | undefined {
  const value = parseJson(text);
  return isRecord(value) ? value : undefined;
}

/** Returns a JSON round-trip copy: no undefined fields and no shared nodes. */
export const toPlainJson = (value: object): JsonObject => JSON.parse(JSON.stringify(value)) as JsonObject;
