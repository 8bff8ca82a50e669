# A real chart has one set of CRDs, and its own version tells the releases apart. Here each
# release-N.yaml stands for one release of the chart.
bookend:
  image: {repository: localhost/bookend, tag: test}
