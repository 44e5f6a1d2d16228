# The collector as an image. Put the tarball that `npm pack` makes beside this file, and run:
#
#   docker build -t verdictlog .
#   docker run -v verdictlog:/var/lib/verdictlog -v ./config:/etc/verdictlog:ro -p 4317:4317 -p 4318:4318 verdictlog
#
# The volume holds acknowledged records that are not delivered yet, so it must outlive the container.
FROM node:24-slim
COPY verdictlog-*.tgz /tmp/
RUN npm install --prefix /opt/verdictlog --omit=dev --ignore-scripts /tmp/verdictlog-*.tgz \
  && npm cache clean --force \
  && install -d -o node -g node /var/lib/verdictlog
USER 1000:1000
WORKDIR /var/lib/verdictlog
VOLUME /var/lib/verdictlog
EXPOSE 4317 4318 9464
ENTRYPOINT ["/opt/verdictlog/node_modules/.bin/verdictlog"]
CMD ["run", "--config", "/etc/verdictlog/verdictlog.yaml"]
