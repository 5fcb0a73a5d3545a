// Preloaded into the sample: its payment provider and its warehouse become clients of PARTNERS_URL.
import { builtFile } from '../../../scripts/prepare-sample.js';

const { StandInPaymentProvider } = await import(builtFile('payments/stand-in-payment-provider.js'));
const { StandInWarehouse } = await import(builtFile('sales/stand-in-warehouse.js'));

async function ask(path, signal) {
  const response = await fetch(`${process.env.PARTNERS_URL}/${path}`, { method: 'POST', signal });
  if (!response.ok) throw new Error(`status ${response.status}`);
  return response.json();
}

Object.assign(StandInPaymentProvider.prototype, {
  authorize: (reference, _cents, signal) => ask(`authorize/${reference}`, signal),
  // Like a client library that takes no signal.
  capture: (reference) => ask(`capture/${reference}`),
});
StandInWarehouse.prototype.setAside = (sale, _quantity, signal) => ask(`set-aside/${sale}`, signal);
