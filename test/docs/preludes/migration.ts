export declare const a: string, b: string, c: string, url: string;
export declare const reserve: (sku: string, signal: AbortSignal) => Promise<void>;
