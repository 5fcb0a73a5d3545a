/** A Passport strategy that knows the sender of a webhook by a header. */
export const signature = {
  name: 'signature',
  authenticate(this: any, request) {
    if (request.headers['x-signature'] === 'right') this.success({});
    else this.fail(401);
  },
};
