import type { Script } from 'nestjs-interlock';

export declare class OrderService {
  place(sku: string): Promise<void>;
}
export declare const buy: Script<number>;
