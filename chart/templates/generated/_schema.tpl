{{/* Written by scripts/generate from the plan's Rust types. */}}
{{- define "bookend.internal.schema" -}}
{
  "$schema": "http://json-schema.org/draft-07/schema#",
  "additionalProperties": false,
  "definitions": {
    "Certificate": {
      "additionalProperties": false,
      "description": "A serving certificate that bookend issues and renews.",
      "properties": {
        "adopt": {
          "description": "Take over a Secret that another tool made. Otherwise it is never changed or deleted.",
          "type": "boolean"
        },
        "inject": {
          "allOf": [
            {
              "items": {
                "properties": {
                  "resource": {
                    "enum": [
                      "validatingwebhookconfigurations.admissionregistration.k8s.io",
                      "mutatingwebhookconfigurations.admissionregistration.k8s.io",
                      "customresourcedefinitions.apiextensions.k8s.io",
                      "apiservices.apiregistration.k8s.io"
                    ]
                  }
                }
              }
            }
          ],
          "description": "What gets the CA. Only entries that call `service` are written.",
          "items": {
            "$ref": "#/definitions/NamedObjects"
          },
          "type": [
            "array",
            "null"
          ]
        },
        "keys": {
          "allOf": [
            {
              "$ref": "#/definitions/SecretKeys"
            }
          ],
          "description": "The names of the Secret's keys."
        },
        "restart": {
          "allOf": [
            {
              "items": {
                "properties": {
                  "resource": {
                    "enum": [
                      "deployments.apps",
                      "statefulsets.apps",
                      "daemonsets.apps"
                    ]
                  }
                }
              }
            }
          ],
          "description": "Workloads to roll after a renewal, for a server that does not reload its files.",
          "items": {
            "$ref": "#/definitions/NamedObjects"
          },
          "type": [
            "array",
            "null"
          ]
        },
        "secret": {
          "description": "The Secret to keep it in, in the plan's namespace.",
          "type": "string"
        },
        "service": {
          "description": "The Service, in the plan's namespace, whose DNS names it covers.",
          "type": "string"
        },
        "validDays": {
          "description": "How long it lasts. The default is 365 with a sidecar, and 3650 without.",
          "format": "uint32",
          "maximum": 36500,
          "minimum": 1,
          "type": [
            "integer",
            "null"
          ]
        }
      },
      "required": [
        "secret",
        "service"
      ],
      "type": "object"
    },
    "DefaultObject": {
      "additionalProperties": false,
      "description": "An object that `bookend install` creates.",
      "properties": {
        "adopt": {
          "description": "Take over an object that is already there.",
          "type": "boolean"
        },
        "keep": {
          "description": "Leave it at teardown.",
          "type": "boolean"
        },
        "object": {
          "$ref": "#/definitions/Manifest"
        },
        "resource": {
          "anyOf": [
            {
              "$ref": "#/definitions/Resource"
            },
            {
              "type": "null"
            }
          ],
          "description": "For the chart's RBAC, where the plural cannot be guessed from `kind`."
        },
        "restore": {
          "description": "Have the sidecar create it again when it is deleted.",
          "type": "boolean"
        },
        "retired": {
          "description": "No longer create it, but still remove it at teardown.",
          "type": "boolean"
        },
        "scope": {
          "anyOf": [
            {
              "$ref": "#/definitions/Scope"
            },
            {
              "type": "null"
            }
          ],
          "description": "For the chart's RBAC: `cluster` marks a cluster-scoped custom kind."
        },
        "update": {
          "$ref": "#/definitions/Update"
        },
        "waitFor": {
          "anyOf": [
            {
              "$ref": "#/definitions/WaitFor"
            },
            {
              "type": "null"
            }
          ],
          "description": "What to wait for before going on to the next default."
        },
        "warnOnDelete": {
          "description": "Warn whoever deletes it. The chart renders the admission policy that does so.",
          "type": "boolean"
        },
        "withContents": {
          "description": "Lets teardown remove this CRD or namespace with objects that the plan does not select.",
          "type": "boolean"
        }
      },
      "required": [
        "object"
      ],
      "type": "object"
    },
    "Dependent": {
      "additionalProperties": false,
      "description": "Has either `object` or `select`. Values may hold `${parent.PATH}`.",
      "properties": {
        "adopt": {
          "description": "Take over an object that is already there.",
          "type": "boolean"
        },
        "force": {
          "anyOf": [
            {
              "$ref": "#/definitions/Force"
            },
            {
              "type": "null"
            }
          ]
        },
        "object": {
          "anyOf": [
            {
              "$ref": "#/definitions/Manifest"
            },
            {
              "type": "null"
            }
          ],
          "description": "An object that the sidecar creates and repairs."
        },
        "resource": {
          "anyOf": [
            {
              "$ref": "#/definitions/Resource"
            },
            {
              "type": "null"
            }
          ],
          "description": "For the chart's RBAC, where the plural cannot be guessed from `kind`."
        },
        "retired": {
          "description": "No longer create it, and delete it where it exists.",
          "type": "boolean"
        },
        "scope": {
          "anyOf": [
            {
              "$ref": "#/definitions/Scope"
            },
            {
              "type": "null"
            }
          ],
          "description": "For the chart's RBAC: `cluster` marks a cluster-scoped custom kind."
        },
        "select": {
          "anyOf": [
            {
              "$ref": "#/definitions/Selector"
            },
            {
              "type": "null"
            }
          ],
          "description": "Objects that someone else creates."
        },
        "withContents": {
          "description": "Confirms that this CRD or namespace is deleted with all that it holds.",
          "type": "boolean"
        }
      },
      "type": "object"
    },
    "Duration": {
      "pattern": "^([0-9]+(\\.[0-9]+)?(ms|s|m|h))+$",
      "type": "string"
    },
    "FieldPath": {
      "minLength": 1,
      "type": "string"
    },
    "Filter": {
      "additionalProperties": {
        "anyOf": [
          {
            "type": [
              "string",
              "number",
              "boolean",
              "null"
            ]
          },
          {
            "items": {
              "type": [
                "string",
                "number",
                "boolean",
                "null"
              ]
            },
            "minItems": 1,
            "type": "array"
          },
          {
            "maxProperties": 1,
            "required": [
              "not"
            ],
            "type": "object"
          },
          {
            "maxProperties": 1,
            "required": [
              "like"
            ],
            "type": "object"
          }
        ]
      },
      "minProperties": 1,
      "type": "object"
    },
    "Force": {
      "additionalProperties": false,
      "description": "Removes finalizers from objects that are slow to go.",
      "properties": {
        "after": {
          "allOf": [
            {
              "$ref": "#/definitions/Duration"
            }
          ],
          "description": "How long after an object's deletion began."
        },
        "finalizers": {
          "description": "The only finalizers that are removed, as exact names or patterns.",
          "items": {
            "type": "string"
          },
          "minItems": 1,
          "type": "array"
        }
      },
      "required": [
        "after",
        "finalizers"
      ],
      "type": "object"
    },
    "Install": {
      "additionalProperties": false,
      "properties": {
        "stages": {
          "description": "Run in order, after the defaults are in place.",
          "items": {
            "$ref": "#/definitions/Stage"
          },
          "type": [
            "array",
            "null"
          ]
        },
        "timeout": {
          "allOf": [
            {
              "$ref": "#/definitions/Duration"
            }
          ],
          "description": "How long the whole install may take. The default is 4m, inside Helm's five minutes."
        }
      },
      "type": "object"
    },
    "Labels": {
      "anyOf": [
        {
          "pattern": "\\S",
          "type": "string"
        },
        {
          "additionalProperties": {
            "type": "string"
          },
          "minProperties": 1,
          "type": "object"
        }
      ]
    },
    "LastInstallation": {
      "enum": [
        true,
        false,
        "inNamespace"
      ]
    },
    "Manifest": {
      "properties": {
        "apiVersion": {
          "minLength": 1,
          "type": "string"
        },
        "kind": {
          "minLength": 1,
          "type": "string"
        },
        "metadata": {
          "properties": {
            "name": {
              "minLength": 1,
              "type": "string"
            }
          },
          "required": [
            "name"
          ],
          "type": "object"
        }
      },
      "required": [
        "apiVersion",
        "kind",
        "metadata"
      ],
      "type": "object"
    },
    "NamedObjects": {
      "additionalProperties": false,
      "description": "Objects of one resource by their exact names, so that RBAC can be limited to them.",
      "properties": {
        "names": {
          "description": "Exact names.",
          "items": {
            "type": "string"
          },
          "minItems": 1,
          "type": "array"
        },
        "resource": {
          "allOf": [
            {
              "$ref": "#/definitions/Resource"
            }
          ],
          "description": "`plural.group`, as RBAC spells it."
        }
      },
      "required": [
        "resource",
        "names"
      ],
      "type": "object"
    },
    "OnFailure": {
      "oneOf": [
        {
          "const": "fail",
          "description": "Exit with an error, which stops the uninstall.",
          "type": "string"
        },
        {
          "const": "continue",
          "description": "Report what is left and exit 0. A guard still refuses.",
          "type": "string"
        }
      ]
    },
    "OnShutdown": {
      "additionalProperties": false,
      "description": "What the sidecar does on SIGTERM.",
      "properties": {
        "stages": {
          "description": "Names of `release` and `disarm` stages. The default is all of those.",
          "items": {
            "type": "string"
          },
          "type": [
            "array",
            "null"
          ]
        },
        "timeout": {
          "allOf": [
            {
              "$ref": "#/definitions/Duration"
            }
          ],
          "description": "The default is 25s. What is left of the pod's grace period is a limit too."
        },
        "when": {
          "$ref": "#/definitions/When"
        }
      },
      "type": "object"
    },
    "Parent": {
      "additionalProperties": false,
      "properties": {
        "adopt": {
          "description": "Take over the finalizer where something else put it on, as the operator may once have.",
          "type": "boolean"
        },
        "dependents": {
          "description": "Created in this order, and deleted in reverse.",
          "items": {
            "$ref": "#/definitions/Dependent"
          },
          "type": [
            "array",
            "null"
          ]
        },
        "finalizer": {
          "description": "Holds a parent until its dependents are gone.",
          "type": "string"
        },
        "restoreWait": {
          "anyOf": [
            {
              "$ref": "#/definitions/Duration"
            },
            {
              "type": "null"
            }
          ],
          "description": "How long a parent that is back from a backup waits for its dependents. The default is no limit\nfor those that may hold data, and 1m for the others."
        },
        "retired": {
          "description": "Only clean up: delete the dependents and take the finalizer off.",
          "type": "boolean"
        },
        "select": {
          "$ref": "#/definitions/Selector"
        }
      },
      "required": [
        "select",
        "finalizer"
      ],
      "type": "object"
    },
    "Prepare": {
      "additionalProperties": false,
      "properties": {
        "refuseIf": {
          "description": "Refuse the install or upgrade when one of these matches something.",
          "items": {
            "$ref": "#/definitions/Selector"
          },
          "type": [
            "array",
            "null"
          ]
        },
        "refuseUnless": {
          "description": "Refuse the install or upgrade when one of these matches nothing.",
          "items": {
            "$ref": "#/definitions/Selector"
          },
          "type": [
            "array",
            "null"
          ]
        },
        "stages": {
          "description": "Run in order, before the CRDs are applied.",
          "items": {
            "$ref": "#/definitions/Stage"
          },
          "type": [
            "array",
            "null"
          ]
        },
        "timeout": {
          "allOf": [
            {
              "$ref": "#/definitions/Duration"
            }
          ],
          "description": "How long all of it may take. The default is 4m, inside Helm's five minutes."
        }
      },
      "type": "object"
    },
    "Reference": {
      "additionalProperties": false,
      "properties": {
        "configMap": {
          "allOf": [
            {
              "$ref": "#/definitions/FieldPath"
            }
          ],
          "description": "The field that names a ConfigMap in the object's namespace."
        },
        "select": {
          "$ref": "#/definitions/Selector"
        },
        "touch": {
          "description": "The objects to wake instead of those that hold the reference.",
          "items": {
            "$ref": "#/definitions/Selector"
          },
          "minItems": 1,
          "type": "array"
        }
      },
      "required": [
        "select",
        "configMap"
      ],
      "type": "object"
    },
    "Rescue": {
      "description": "What becomes of the webhooks that a rescue has disarmed, once its stages are done.",
      "oneOf": [
        {
          "const": "rearm",
          "description": "Arm them again.",
          "type": "string"
        },
        {
          "const": "leaveDisarmed",
          "description": "Print the commands that arm them.",
          "type": "string"
        }
      ]
    },
    "Resource": {
      "pattern": "^(\\*\\.[-a-z0-9]+\\.)?[a-z0-9]([-a-z0-9]*[a-z0-9])?(\\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$",
      "type": "string"
    },
    "Scope": {
      "enum": [
        "cluster",
        "namespaced"
      ],
      "type": "string"
    },
    "SecretKeys": {
      "additionalProperties": false,
      "properties": {
        "ca": {
          "description": "The default is `ca.crt`.",
          "type": "string"
        },
        "cert": {
          "description": "The default is `tls.crt`.",
          "type": "string"
        },
        "key": {
          "description": "The default is `tls.key`.",
          "type": "string"
        }
      },
      "type": "object"
    },
    "Selector": {
      "additionalProperties": false,
      "description": "Picks objects of one resource. All the fields given must match.",
      "properties": {
        "all": {
          "description": "Confirms that every object of the resource is meant.",
          "type": "boolean"
        },
        "defaults": {
          "description": "Stands alone: the defaults on this plan's record, from any revision.",
          "type": "boolean"
        },
        "dependents": {
          "description": "Stands alone: the dependents of every parent.",
          "type": "boolean"
        },
        "labels": {
          "allOf": [
            {
              "$ref": "#/definitions/Labels"
            }
          ],
          "description": "A map of labels, or a label selector string."
        },
        "message": {
          "description": "What a guard says when it refuses.",
          "type": [
            "string",
            "null"
          ]
        },
        "name": {
          "description": "What to skip in order to skip only this guard.",
          "type": [
            "string",
            "null"
          ]
        },
        "names": {
          "description": "Exact names.",
          "items": {
            "type": "string"
          },
          "minItems": 1,
          "type": "array"
        },
        "namespaces": {
          "description": "The default is the plan's namespace. `[\"*\"]` is all of them.",
          "items": {
            "type": "string"
          },
          "minItems": 1,
          "type": "array"
        },
        "resource": {
          "allOf": [
            {
              "$ref": "#/definitions/Resource"
            }
          ],
          "description": "`plural.group`, as RBAC spells it. A bare plural is in the core group. `*.GROUP` is every kind of a custom group."
        },
        "scope": {
          "anyOf": [
            {
              "$ref": "#/definitions/Scope"
            },
            {
              "type": "null"
            }
          ],
          "description": "`cluster` marks a cluster-scoped custom kind. Built-in kinds are known."
        },
        "where": {
          "allOf": [
            {
              "$ref": "#/definitions/Filter"
            }
          ],
          "description": "A map from field path to a value, a list (any of), null (absent), `{like: GLOB}` or `{not: ...}`."
        },
        "withContents": {
          "description": "Lets `delete` remove a CRD or namespace that holds objects which the plan does not select.",
          "type": "boolean"
        },
        "writtenBy": {
          "allOf": [
            {
              "$ref": "#/definitions/WrittenBy"
            }
          ],
          "description": "Only objects that these field managers, and no user or installer, have written. `{not: [...]}` is all others."
        }
      },
      "type": "object"
    },
    "Sidecar": {
      "additionalProperties": false,
      "properties": {
        "onShutdown": {
          "anyOf": [
            {
              "$ref": "#/definitions/OnShutdown"
            },
            {
              "type": "null"
            }
          ]
        },
        "parents": {
          "description": "Objects whose dependents are kept in place, and deleted before them.",
          "items": {
            "$ref": "#/definitions/Parent"
          },
          "type": [
            "array",
            "null"
          ]
        },
        "references": {
          "description": "Objects to wake when a ConfigMap that they name changes.",
          "items": {
            "$ref": "#/definitions/Reference"
          },
          "type": [
            "array",
            "null"
          ]
        }
      },
      "type": "object"
    },
    "Stage": {
      "additionalProperties": false,
      "description": "A name and one verb.",
      "properties": {
        "delete": {
          "description": "Delete these, and wait until they and a workload's pods are gone.",
          "items": {
            "$ref": "#/definitions/Selector"
          },
          "minItems": 1,
          "type": "array"
        },
        "disarm": {
          "description": "Set `failurePolicy: Ignore` on every webhook of these configurations.",
          "items": {
            "$ref": "#/definitions/Selector"
          },
          "minItems": 1,
          "type": "array"
        },
        "finalizers": {
          "description": "For `release`: the finalizers to remove, as exact names or patterns.",
          "items": {
            "type": "string"
          },
          "minItems": 1,
          "type": "array"
        },
        "force": {
          "anyOf": [
            {
              "$ref": "#/definitions/Force"
            },
            {
              "type": "null"
            }
          ],
          "description": "For `delete`."
        },
        "keys": {
          "description": "For `strip`: exact keys, or patterns such as `acme.io/*`.",
          "items": {
            "type": "string"
          },
          "minItems": 1,
          "type": "array"
        },
        "lastInstallation": {
          "allOf": [
            {
              "$ref": "#/definitions/LastInstallation"
            }
          ],
          "description": "Skip the stage while the plan's `installations` find a workload that is not this release's."
        },
        "migrate": {
          "description": "Rewrite every object of these custom kinds at the storage version, and trim `storedVersions`.",
          "items": {
            "$ref": "#/definitions/Selector"
          },
          "minItems": 1,
          "type": "array"
        },
        "name": {
          "type": "string"
        },
        "optional": {
          "description": "If the stage fails, warn of what it leaves and go on.",
          "type": "boolean"
        },
        "orphan": {
          "description": "For `delete`: leave what the objects own.",
          "type": "boolean"
        },
        "patch": {
          "description": "Apply the stage's `with` to these.",
          "items": {
            "$ref": "#/definitions/Selector"
          },
          "minItems": 1,
          "type": "array"
        },
        "release": {
          "description": "Remove the stage's `finalizers` from these.",
          "items": {
            "$ref": "#/definitions/Selector"
          },
          "minItems": 1,
          "type": "array"
        },
        "setBy": {
          "description": "For `strip`: take a label or an annotation only if these field managers, and no other, set it.",
          "items": {
            "type": "string"
          },
          "minItems": 1,
          "type": "array"
        },
        "skipIf": {
          "description": "Skip the stage when one of these matches something.",
          "items": {
            "$ref": "#/definitions/Selector"
          },
          "type": [
            "array",
            "null"
          ]
        },
        "skipUnless": {
          "description": "Skip the stage when one of these matches nothing.",
          "items": {
            "$ref": "#/definitions/Selector"
          },
          "type": [
            "array",
            "null"
          ]
        },
        "stop": {
          "description": "Scale these workloads to zero, and wait until their pods are gone.",
          "items": {
            "$ref": "#/definitions/Selector"
          },
          "minItems": 1,
          "type": "array"
        },
        "strip": {
          "description": "Remove the labels, annotations and node taints that match the stage's `keys`.",
          "items": {
            "$ref": "#/definitions/Selector"
          },
          "minItems": 1,
          "type": "array"
        },
        "timeout": {
          "anyOf": [
            {
              "$ref": "#/definitions/Duration"
            },
            {
              "type": "null"
            }
          ],
          "description": "How long the stage may take, within the phase's timeout."
        },
        "until": {
          "anyOf": [
            {
              "$ref": "#/definitions/WaitFor"
            },
            {
              "type": "null"
            }
          ],
          "description": "For `wait`: the state that the objects have to reach. There has to be at least one."
        },
        "wait": {
          "description": "Wait until none of these is left, or until they are as `until` says.",
          "items": {
            "$ref": "#/definitions/Selector"
          },
          "minItems": 1,
          "type": "array"
        },
        "with": {
          "additionalProperties": true,
          "description": "For `patch`: a JSON merge patch.",
          "type": "object"
        }
      },
      "required": [
        "name"
      ],
      "type": "object"
    },
    "Teardown": {
      "additionalProperties": false,
      "properties": {
        "onFailure": {
          "$ref": "#/definitions/OnFailure"
        },
        "refuseIf": {
          "description": "Refuse to start when one of these matches something.",
          "items": {
            "$ref": "#/definitions/Selector"
          },
          "type": [
            "array",
            "null"
          ]
        },
        "refuseUnless": {
          "description": "Refuse to start when one of these matches nothing.",
          "items": {
            "$ref": "#/definitions/Selector"
          },
          "type": [
            "array",
            "null"
          ]
        },
        "rescue": {
          "anyOf": [
            {
              "$ref": "#/definitions/Rescue"
            },
            {
              "type": "null"
            }
          ],
          "description": "Marks a plan that is run once, by hand. It leaves no record and no Event. It has no effect in a chart."
        },
        "stages": {
          "description": "Run in order. Each ends when its outcome is seen.",
          "items": {
            "$ref": "#/definitions/Stage"
          },
          "type": [
            "array",
            "null"
          ]
        },
        "timeout": {
          "allOf": [
            {
              "$ref": "#/definitions/Duration"
            }
          ],
          "description": "How long the whole teardown may take. The default is 4m, inside Helm's five minutes."
        }
      },
      "type": "object"
    },
    "Update": {
      "oneOf": [
        {
          "const": "never",
          "description": "Create it once, and keep users' edits.",
          "type": "string"
        },
        {
          "const": "apply",
          "description": "Keep the fields given as written, and leave the others.",
          "type": "string"
        },
        {
          "const": "replace",
          "description": "The same, but where an immutable field differs, delete it and create it again.",
          "type": "string"
        }
      ]
    },
    "WaitFor": {
      "additionalProperties": false,
      "description": "All the keys given must hold.",
      "properties": {
        "condition": {
          "description": "The type of an entry in `status.conditions` that has to be True.",
          "minLength": 1,
          "type": "string"
        },
        "rolledOut": {
          "description": "Every pod of the Deployment, StatefulSet or DaemonSet is up to date and available.",
          "type": "boolean"
        },
        "where": {
          "allOf": [
            {
              "$ref": "#/definitions/Filter"
            }
          ],
          "description": "Conditions on fields, as in a selector."
        }
      },
      "type": "object"
    },
    "When": {
      "oneOf": [
        {
          "const": "auto",
          "description": "Only when the operator is going away for good.",
          "type": "string"
        },
        {
          "const": "always",
          "description": "On a restart too.",
          "type": "string"
        },
        {
          "const": "never",
          "description": "Not at all.",
          "type": "string"
        }
      ]
    },
    "WrittenBy": {
      "anyOf": [
        {
          "items": {
            "minLength": 1,
            "type": "string"
          },
          "minItems": 1,
          "type": "array"
        },
        {
          "maxProperties": 1,
          "required": [
            "not"
          ],
          "type": "object"
        }
      ]
    }
  },
  "description": "What bookend creates at install, removes at uninstall, and looks after in between.",
  "properties": {
    "certificates": {
      "description": "Serving certificates for webhooks, which bookend issues, injects and renews.",
      "items": {
        "$ref": "#/definitions/Certificate"
      },
      "type": [
        "array",
        "null"
      ]
    },
    "defaults": {
      "description": "Objects that `bookend install` creates, in order.",
      "items": {
        "$ref": "#/definitions/DefaultObject"
      },
      "type": [
        "array",
        "null"
      ]
    },
    "install": {
      "anyOf": [
        {
          "$ref": "#/definitions/Install"
        },
        {
          "type": "null"
        }
      ],
      "description": "Settings and stages of `bookend install`."
    },
    "installations": {
      "description": "Finds the operator of every installation of this chart, for the stages with `lastInstallation`.",
      "items": {
        "$ref": "#/definitions/Selector"
      },
      "type": [
        "array",
        "null"
      ]
    },
    "name": {
      "description": "Tells this plan from others in its namespace. The chart fills it in.",
      "type": "string"
    },
    "namespace": {
      "description": "Where the record is kept, and the default for objects and selectors. The chart fills it in.",
      "type": "string"
    },
    "prepare": {
      "anyOf": [
        {
          "$ref": "#/definitions/Prepare"
        },
        {
          "type": "null"
        }
      ],
      "description": "What `bookend prepare` does before an install or an upgrade."
    },
    "sidecar": {
      "anyOf": [
        {
          "$ref": "#/definitions/Sidecar"
        },
        {
          "type": "null"
        }
      ],
      "description": "What `bookend sidecar` does."
    },
    "teardown": {
      "anyOf": [
        {
          "$ref": "#/definitions/Teardown"
        },
        {
          "type": "null"
        }
      ],
      "description": "What `bookend teardown` does."
    },
    "version": {
      "description": "The version of this format. The only one is 1.",
      "format": "uint64",
      "maximum": 1,
      "minimum": 1,
      "type": [
        "integer",
        "null"
      ]
    }
  },
  "title": "Plan",
  "type": "object"
}
{{- end -}}
