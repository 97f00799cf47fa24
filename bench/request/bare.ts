// The least that a proxy can do.
export default {
  fetch(request: Request, env: { ORIGIN: string }): Promise<Response> {
    const { url } = request;
    return fetch(env.ORIGIN + url.slice(url.indexOf("/", "https://".length)), request);
  },
};
