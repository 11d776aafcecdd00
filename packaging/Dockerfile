# From the top of the repository: docker build -f packaging/Dockerfile -t ringcache .

FROM debian:12-slim AS build
COPY . /src
# Debian 12 has clang 22, and no GCC 16.
RUN CC=clang-22 AR=llvm-ar-22 /src/dev deb

FROM debian:12-slim
RUN --mount=from=build,source=/src/build-deb,target=/packages \
    apt-get update \
    && apt-get install --yes --no-install-recommends /packages/ringcache_*.deb \
        libsasl2-modules sasl2-bin \
    && rm -rf /var/lib/apt/lists/* \
    && ln -s /usr/bin/ringcached /usr/local/bin/memcached \
    && groupadd --system --gid 11211 memcache \
    && useradd --system --gid memcache --uid 11211 memcache
COPY packaging/docker-entrypoint /usr/local/bin/docker-entrypoint.sh

ENV RINGCACHE_LISTEN=*
USER 11211:11211
EXPOSE 11211
ENTRYPOINT ["docker-entrypoint.sh"]
CMD ["memcached"]
