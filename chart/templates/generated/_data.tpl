{{/* Written by scripts/generate from src/rules. */}}
{{- define "bookend.internal.data" -}}
{
  "builtInGroups": [
    "",
    "admissionregistration.k8s.io",
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "apps",
    "authentication.k8s.io",
    "authorization.k8s.io",
    "autoscaling",
    "batch",
    "certificates.k8s.io",
    "coordination.k8s.io",
    "discovery.k8s.io",
    "events.k8s.io",
    "flowcontrol.apiserver.k8s.io",
    "internal.apiserver.k8s.io",
    "metrics.k8s.io",
    "networking.k8s.io",
    "node.k8s.io",
    "policy",
    "rbac.authorization.k8s.io",
    "resource.k8s.io",
    "scheduling.k8s.io",
    "security.openshift.io",
    "storage.k8s.io",
    "storagemigration.k8s.io"
  ],
  "noInstallations": "needs the plan's `installations`, to find the others",
  "rights": {
    "crd": [
      {
        "on": "selected",
        "verbs": "get create patch"
      },
      {
        "isCheck": true,
        "on": "contents",
        "verbs": "get list patch"
      },
      {
        "isCheck": true,
        "on": "selected",
        "verbs": "list"
      },
      {
        "isCheck": true,
        "on": "status",
        "verbs": "patch"
      }
    ],
    "crdInUse": [
      {
        "isCheck": true,
        "on": "contents",
        "verbs": "list"
      }
    ],
    "create": [
      {
        "on": "selected",
        "verbs": "get list watch create patch"
      },
      {
        "isCheck": true,
        "on": "contents",
        "only": "customresourcedefinitions.apiextensions.k8s.io",
        "verbs": "list"
      }
    ],
    "dependent": [
      {
        "on": "selected",
        "verbs": "get list watch delete"
      },
      {
        "on": "selected",
        "verbs": "patch",
        "with": "force"
      },
      {
        "on": "contents",
        "only": "customresourcedefinitions.apiextensions.k8s.io",
        "verbs": "list"
      },
      {
        "isCheck": true,
        "on": "beside",
        "only": "statefulsets.apps",
        "resource": "persistentvolumeclaims",
        "verbs": "list"
      }
    ],
    "edited": [
      {
        "on": "selected",
        "verbs": "get patch"
      }
    ],
    "followed": [
      {
        "on": "selected",
        "verbs": "list watch"
      }
    ],
    "guard": [
      {
        "on": "selected",
        "verbs": "list"
      }
    ],
    "install": [
      {
        "on": "own",
        "resource": "configmaps",
        "suffix": "record",
        "verbs": "delete"
      },
      {
        "on": "own",
        "resource": "configmaps",
        "suffix": "witness",
        "verbs": "get create patch"
      },
      {
        "on": "own",
        "resource": "configmaps",
        "suffix": "unfinished",
        "verbs": "get create patch delete"
      }
    ],
    "issued": [
      {
        "on": "selected",
        "verbs": "get create patch"
      }
    ],
    "keptCrd": [
      {
        "on": "selected",
        "verbs": "get patch"
      }
    ],
    "lease": [
      {
        "on": "own",
        "resource": "leases.coordination.k8s.io",
        "suffix": "sidecar",
        "verbs": "get list watch create patch"
      }
    ],
    "ownWorkloads": [
      {
        "isCheck": true,
        "on": "own",
        "resource": "deployments.apps",
        "suffix": null,
        "verbs": "list"
      },
      {
        "isCheck": true,
        "on": "own",
        "resource": "statefulsets.apps",
        "suffix": null,
        "verbs": "list"
      },
      {
        "isCheck": true,
        "on": "own",
        "resource": "daemonsets.apps",
        "suffix": null,
        "verbs": "list"
      }
    ],
    "parent": [
      {
        "on": "selected",
        "verbs": "get list watch patch"
      },
      {
        "on": "beside",
        "resource": "events",
        "verbs": "create"
      }
    ],
    "prepare": [
      {
        "on": "own",
        "resource": "configmaps",
        "suffix": "record",
        "verbs": "delete"
      },
      {
        "on": "own",
        "resource": "configmaps",
        "suffix": "unfinished",
        "verbs": "get"
      }
    ],
    "proofForAGroup": [
      {
        "on": "selected",
        "verbs": "get list"
      }
    ],
    "proofOfAbsence": [
      {
        "on": "selected",
        "verbs": "get"
      }
    ],
    "record": [
      {
        "on": "own",
        "resource": "configmaps",
        "suffix": "record",
        "verbs": "create patch"
      },
      {
        "on": "own",
        "resource": "events",
        "suffix": null,
        "verbs": "create"
      }
    ],
    "referrer": [
      {
        "on": "selected",
        "verbs": "list watch"
      },
      {
        "on": "beside",
        "resource": "configmaps",
        "verbs": "get list watch"
      },
      {
        "on": "beside",
        "resource": "events",
        "verbs": "create"
      }
    ],
    "removed": [
      {
        "on": "selected",
        "verbs": "get delete"
      }
    ],
    "replace": [
      {
        "on": "selected",
        "verbs": "delete"
      },
      {
        "isCheck": true,
        "on": "anyName",
        "verbs": "create"
      }
    ],
    "shutdown": [
      {
        "on": "own",
        "resource": "pods",
        "suffix": null,
        "verbs": "get"
      },
      {
        "on": "own",
        "resource": "replicasets.apps",
        "suffix": null,
        "verbs": "get"
      },
      {
        "on": "own",
        "resource": "deployments.apps",
        "suffix": null,
        "verbs": "get list"
      },
      {
        "on": "own",
        "resource": "statefulsets.apps",
        "suffix": null,
        "verbs": "get list"
      },
      {
        "on": "own",
        "resource": "daemonsets.apps",
        "suffix": null,
        "verbs": "get list"
      },
      {
        "on": "ownNamespace",
        "verbs": "get"
      }
    ],
    "sidecar": [
      {
        "on": "own",
        "resource": "configmaps",
        "suffix": "record",
        "verbs": "list watch"
      }
    ],
    "state": [
      {
        "on": "own",
        "resource": "configmaps",
        "suffix": "plan",
        "verbs": "get"
      },
      {
        "on": "own",
        "resource": "configmaps",
        "suffix": "record",
        "verbs": "get"
      }
    ],
    "teardown": [
      {
        "on": "own",
        "resource": "configmaps",
        "suffix": "witness",
        "verbs": "get"
      },
      {
        "on": "own",
        "resource": "configmaps",
        "suffix": "unfinished",
        "verbs": "get"
      },
      {
        "on": "own",
        "resource": "configmaps",
        "suffix": "record",
        "verbs": "delete"
      }
    ],
    "woken": [
      {
        "on": "selected",
        "verbs": "list watch patch"
      }
    ]
  },
  "rules": {
    "allOf": [
      {
        "properties": {
          "install": {
            "properties": {
              "stages": {
                "items": {
                  "$ref": "#/definitions/stage"
                }
              }
            }
          },
          "prepare": {
            "properties": {
              "stages": {
                "items": {
                  "$ref": "#/definitions/stage"
                }
              }
            }
          },
          "teardown": {
            "properties": {
              "stages": {
                "items": {
                  "$ref": "#/definitions/stage"
                }
              }
            }
          }
        }
      },
      {
        "anyOf": [
          {
            "properties": {
              "defaults": {
                "items": {
                  "properties": {
                    "keep": {
                      "const": true
                    }
                  },
                  "required": [
                    "keep"
                  ]
                }
              }
            }
          },
          {
            "properties": {
              "teardown": {
                "properties": {
                  "stages": {
                    "anyOf": [
                      {
                        "maxItems": 0
                      },
                      {
                        "contains": {
                          "properties": {
                            "delete": {
                              "contains": {
                                "properties": {
                                  "defaults": {
                                    "const": true
                                  }
                                },
                                "required": [
                                  "defaults"
                                ]
                              }
                            }
                          },
                          "required": [
                            "delete"
                          ]
                        }
                      }
                    ]
                  }
                }
              }
            }
          }
        ],
        "errorMessage": "the plan has defaults, so a stage has to place them: `delete: [{defaults: true}]`",
        "errorPath": ".teardown.stages"
      }
    ],
    "definitions": {
      "stage": {
        "allOf": [
          {
            "errorMessage": "a stage has exactly one of delete, release, stop, disarm, patch, strip, migrate and wait",
            "oneOf": [
              {
                "required": [
                  "delete"
                ]
              },
              {
                "required": [
                  "release"
                ]
              },
              {
                "required": [
                  "stop"
                ]
              },
              {
                "required": [
                  "disarm"
                ]
              },
              {
                "required": [
                  "patch"
                ]
              },
              {
                "required": [
                  "strip"
                ]
              },
              {
                "required": [
                  "migrate"
                ]
              },
              {
                "required": [
                  "wait"
                ]
              }
            ]
          },
          {
            "dependencies": {
              "delete": {
                "allOf": [
                  {
                    "properties": {
                      "delete": {
                        "items": {
                          "allOf": [
                            {
                              "anyOf": [
                                {
                                  "required": [
                                    "resource"
                                  ]
                                },
                                {
                                  "properties": {
                                    "defaults": {
                                      "const": true
                                    }
                                  },
                                  "required": [
                                    "defaults"
                                  ]
                                },
                                {
                                  "properties": {
                                    "dependents": {
                                      "const": true
                                    }
                                  },
                                  "required": [
                                    "dependents"
                                  ]
                                }
                              ],
                              "errorMessage": "needs the key `resource`"
                            },
                            {
                              "anyOf": [
                                {
                                  "required": [
                                    "names"
                                  ]
                                },
                                {
                                  "required": [
                                    "labels"
                                  ]
                                },
                                {
                                  "required": [
                                    "where"
                                  ]
                                },
                                {
                                  "properties": {
                                    "all": {
                                      "const": true
                                    }
                                  },
                                  "required": [
                                    "all"
                                  ]
                                },
                                {
                                  "properties": {
                                    "defaults": {
                                      "const": true
                                    }
                                  },
                                  "required": [
                                    "defaults"
                                  ]
                                },
                                {
                                  "properties": {
                                    "dependents": {
                                      "const": true
                                    }
                                  },
                                  "required": [
                                    "dependents"
                                  ]
                                }
                              ],
                              "errorMessage": "this takes all objects of its resource: add `names`, `labels` or `where`, or confirm with `all: true`"
                            }
                          ]
                        }
                      }
                    }
                  }
                ]
              },
              "disarm": {
                "allOf": [
                  {
                    "properties": {
                      "disarm": {
                        "items": {
                          "allOf": [
                            {
                              "anyOf": [
                                {
                                  "required": [
                                    "resource"
                                  ]
                                },
                                {
                                  "properties": {
                                    "defaults": {
                                      "const": true
                                    }
                                  },
                                  "required": [
                                    "defaults"
                                  ]
                                },
                                {
                                  "properties": {
                                    "dependents": {
                                      "const": true
                                    }
                                  },
                                  "required": [
                                    "dependents"
                                  ]
                                }
                              ],
                              "errorMessage": "needs the key `resource`"
                            },
                            {
                              "anyOf": [
                                {
                                  "required": [
                                    "names"
                                  ]
                                },
                                {
                                  "required": [
                                    "labels"
                                  ]
                                },
                                {
                                  "required": [
                                    "where"
                                  ]
                                },
                                {
                                  "properties": {
                                    "all": {
                                      "const": true
                                    }
                                  },
                                  "required": [
                                    "all"
                                  ]
                                },
                                {
                                  "properties": {
                                    "defaults": {
                                      "const": true
                                    }
                                  },
                                  "required": [
                                    "defaults"
                                  ]
                                },
                                {
                                  "properties": {
                                    "dependents": {
                                      "const": true
                                    }
                                  },
                                  "required": [
                                    "dependents"
                                  ]
                                }
                              ],
                              "errorMessage": "this takes all objects of its resource: add `names`, `labels` or `where`, or confirm with `all: true`"
                            }
                          ]
                        }
                      }
                    }
                  }
                ]
              },
              "migrate": {
                "allOf": [
                  {
                    "properties": {
                      "migrate": {
                        "items": {
                          "allOf": [
                            {
                              "anyOf": [
                                {
                                  "required": [
                                    "resource"
                                  ]
                                },
                                {
                                  "properties": {
                                    "defaults": {
                                      "const": true
                                    }
                                  },
                                  "required": [
                                    "defaults"
                                  ]
                                },
                                {
                                  "properties": {
                                    "dependents": {
                                      "const": true
                                    }
                                  },
                                  "required": [
                                    "dependents"
                                  ]
                                }
                              ],
                              "errorMessage": "needs the key `resource`"
                            }
                          ]
                        }
                      }
                    }
                  }
                ]
              },
              "patch": {
                "allOf": [
                  {
                    "errorMessage": "a patch stage needs `with`",
                    "required": [
                      "with"
                    ]
                  },
                  {
                    "properties": {
                      "patch": {
                        "items": {
                          "allOf": [
                            {
                              "anyOf": [
                                {
                                  "required": [
                                    "resource"
                                  ]
                                },
                                {
                                  "properties": {
                                    "defaults": {
                                      "const": true
                                    }
                                  },
                                  "required": [
                                    "defaults"
                                  ]
                                },
                                {
                                  "properties": {
                                    "dependents": {
                                      "const": true
                                    }
                                  },
                                  "required": [
                                    "dependents"
                                  ]
                                }
                              ],
                              "errorMessage": "needs the key `resource`"
                            },
                            {
                              "anyOf": [
                                {
                                  "required": [
                                    "names"
                                  ]
                                },
                                {
                                  "required": [
                                    "labels"
                                  ]
                                },
                                {
                                  "required": [
                                    "where"
                                  ]
                                },
                                {
                                  "properties": {
                                    "all": {
                                      "const": true
                                    }
                                  },
                                  "required": [
                                    "all"
                                  ]
                                },
                                {
                                  "properties": {
                                    "defaults": {
                                      "const": true
                                    }
                                  },
                                  "required": [
                                    "defaults"
                                  ]
                                },
                                {
                                  "properties": {
                                    "dependents": {
                                      "const": true
                                    }
                                  },
                                  "required": [
                                    "dependents"
                                  ]
                                }
                              ],
                              "errorMessage": "this takes all objects of its resource: add `names`, `labels` or `where`, or confirm with `all: true`"
                            }
                          ]
                        }
                      }
                    }
                  }
                ]
              },
              "release": {
                "allOf": [
                  {
                    "errorMessage": "a release stage needs `finalizers`",
                    "required": [
                      "finalizers"
                    ]
                  },
                  {
                    "properties": {
                      "release": {
                        "items": {
                          "allOf": [
                            {
                              "anyOf": [
                                {
                                  "required": [
                                    "resource"
                                  ]
                                },
                                {
                                  "properties": {
                                    "defaults": {
                                      "const": true
                                    }
                                  },
                                  "required": [
                                    "defaults"
                                  ]
                                },
                                {
                                  "properties": {
                                    "dependents": {
                                      "const": true
                                    }
                                  },
                                  "required": [
                                    "dependents"
                                  ]
                                }
                              ],
                              "errorMessage": "needs the key `resource`"
                            }
                          ]
                        }
                      }
                    }
                  }
                ]
              },
              "stop": {
                "allOf": [
                  {
                    "properties": {
                      "stop": {
                        "items": {
                          "allOf": [
                            {
                              "anyOf": [
                                {
                                  "required": [
                                    "resource"
                                  ]
                                },
                                {
                                  "properties": {
                                    "defaults": {
                                      "const": true
                                    }
                                  },
                                  "required": [
                                    "defaults"
                                  ]
                                },
                                {
                                  "properties": {
                                    "dependents": {
                                      "const": true
                                    }
                                  },
                                  "required": [
                                    "dependents"
                                  ]
                                }
                              ],
                              "errorMessage": "needs the key `resource`"
                            },
                            {
                              "anyOf": [
                                {
                                  "required": [
                                    "names"
                                  ]
                                },
                                {
                                  "required": [
                                    "labels"
                                  ]
                                },
                                {
                                  "required": [
                                    "where"
                                  ]
                                },
                                {
                                  "properties": {
                                    "all": {
                                      "const": true
                                    }
                                  },
                                  "required": [
                                    "all"
                                  ]
                                },
                                {
                                  "properties": {
                                    "defaults": {
                                      "const": true
                                    }
                                  },
                                  "required": [
                                    "defaults"
                                  ]
                                },
                                {
                                  "properties": {
                                    "dependents": {
                                      "const": true
                                    }
                                  },
                                  "required": [
                                    "dependents"
                                  ]
                                }
                              ],
                              "errorMessage": "this takes all objects of its resource: add `names`, `labels` or `where`, or confirm with `all: true`"
                            }
                          ]
                        }
                      }
                    }
                  }
                ]
              },
              "strip": {
                "allOf": [
                  {
                    "errorMessage": "a strip stage needs `keys`",
                    "required": [
                      "keys"
                    ]
                  },
                  {
                    "properties": {
                      "strip": {
                        "items": {
                          "allOf": [
                            {
                              "anyOf": [
                                {
                                  "required": [
                                    "resource"
                                  ]
                                },
                                {
                                  "properties": {
                                    "defaults": {
                                      "const": true
                                    }
                                  },
                                  "required": [
                                    "defaults"
                                  ]
                                },
                                {
                                  "properties": {
                                    "dependents": {
                                      "const": true
                                    }
                                  },
                                  "required": [
                                    "dependents"
                                  ]
                                }
                              ],
                              "errorMessage": "needs the key `resource`"
                            },
                            {
                              "anyOf": [
                                {
                                  "required": [
                                    "names"
                                  ]
                                },
                                {
                                  "required": [
                                    "labels"
                                  ]
                                },
                                {
                                  "required": [
                                    "where"
                                  ]
                                },
                                {
                                  "properties": {
                                    "all": {
                                      "const": true
                                    }
                                  },
                                  "required": [
                                    "all"
                                  ]
                                },
                                {
                                  "properties": {
                                    "defaults": {
                                      "const": true
                                    }
                                  },
                                  "required": [
                                    "defaults"
                                  ]
                                },
                                {
                                  "properties": {
                                    "dependents": {
                                      "const": true
                                    }
                                  },
                                  "required": [
                                    "dependents"
                                  ]
                                }
                              ],
                              "errorMessage": "this takes all objects of its resource: add `names`, `labels` or `where`, or confirm with `all: true`"
                            }
                          ]
                        }
                      }
                    }
                  }
                ]
              },
              "wait": {
                "allOf": [
                  {
                    "properties": {
                      "wait": {
                        "items": {
                          "allOf": [
                            {
                              "anyOf": [
                                {
                                  "required": [
                                    "resource"
                                  ]
                                },
                                {
                                  "properties": {
                                    "defaults": {
                                      "const": true
                                    }
                                  },
                                  "required": [
                                    "defaults"
                                  ]
                                },
                                {
                                  "properties": {
                                    "dependents": {
                                      "const": true
                                    }
                                  },
                                  "required": [
                                    "dependents"
                                  ]
                                }
                              ],
                              "errorMessage": "needs the key `resource`"
                            }
                          ]
                        }
                      }
                    }
                  }
                ]
              }
            }
          }
        ]
      }
    }
  },
  "verbs": {
    "delete": {
      "rights": [
        {
          "on": "selected",
          "verbs": "get list watch delete"
        },
        {
          "on": "selected",
          "verbs": "patch",
          "with": "force"
        },
        {
          "on": "contents",
          "only": "customresourcedefinitions.apiextensions.k8s.io",
          "verbs": "list"
        },
        {
          "isCheck": true,
          "on": "beside",
          "only": "statefulsets.apps",
          "resource": "persistentvolumeclaims",
          "verbs": "list"
        }
      ],
      "runsAtShutdown": false,
      "undoRights": []
    },
    "disarm": {
      "rights": [
        {
          "on": "selected",
          "verbs": "get list watch patch"
        }
      ],
      "runsAtShutdown": true,
      "undoRights": [
        {
          "on": "selected",
          "verbs": "get patch"
        }
      ]
    },
    "migrate": {
      "rights": [
        {
          "on": "everywhere",
          "verbs": "get list patch"
        },
        {
          "on": "definition",
          "subresource": null,
          "verbs": "get list"
        },
        {
          "on": "definition",
          "subresource": "status",
          "verbs": "patch"
        }
      ],
      "runsAtShutdown": false,
      "undoRights": []
    },
    "patch": {
      "rights": [
        {
          "on": "selected",
          "verbs": "get list watch patch"
        },
        {
          "isCheck": true,
          "on": "contents",
          "only": "customresourcedefinitions.apiextensions.k8s.io",
          "verbs": "list"
        }
      ],
      "runsAtShutdown": false,
      "undoRights": []
    },
    "release": {
      "rights": [
        {
          "on": "selected",
          "verbs": "get list watch patch"
        }
      ],
      "runsAtShutdown": true,
      "undoRights": []
    },
    "stop": {
      "rights": [
        {
          "on": "selected",
          "verbs": "get list watch"
        },
        {
          "on": "scale",
          "verbs": "patch"
        },
        {
          "on": "beside",
          "resource": "pods",
          "verbs": "list watch"
        }
      ],
      "runsAtShutdown": false,
      "undoRights": [
        {
          "on": "scale",
          "verbs": "get patch"
        },
        {
          "on": "selected",
          "verbs": "list watch"
        }
      ]
    },
    "strip": {
      "rights": [
        {
          "on": "selected",
          "verbs": "get list watch patch"
        }
      ],
      "runsAtShutdown": false,
      "undoRights": []
    },
    "wait": {
      "rights": [
        {
          "on": "selected",
          "verbs": "list watch"
        }
      ],
      "runsAtShutdown": false,
      "undoRights": []
    }
  }
}
{{- end -}}
