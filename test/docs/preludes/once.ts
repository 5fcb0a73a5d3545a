export declare const id: string;
export declare const bank: {
  charge(cents: number, signal?: AbortSignal): Promise<{ id: string }>;
  hasCharged(userId: string, id: string): Promise<boolean>;
};
export declare const mailer: { send(to: string): Promise<void> };
