{{/* Written by scripts/generate from the plan's Rust types. */}}
{{- define "bookend.internal.schema" -}}
{
  "$schema": "http://json-schema.org/draft-07/schema#",
  "title": "Plan",
  "description": "What bookend creates at install, removes at uninstall, and looks after in between.",
  "type": "object",
  "properties": {
    "defaults": {
      "description": "Objects that `bookend install` creates, in order.",
      "type": [
        "array",
        "null"
      ],
      "items": {
        "$ref": "#/definitions/DefaultObject"
      }
    },
    "install": {
      "description": "Settings of `bookend install`.",
      "anyOf": [
        {
          "$ref": "#/definitions/Install"
        },
        {
          "type": "null"
        }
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
    "sidecar": {
      "description": "What `bookend sidecar` does.",
      "anyOf": [
        {
          "$ref": "#/definitions/Sidecar"
        },
        {
          "type": "null"
        }
      ]
    },
    "teardown": {
      "description": "What `bookend teardown` does.",
      "anyOf": [
        {
          "$ref": "#/definitions/Teardown"
        },
        {
          "type": "null"
        }
      ]
    },
    "version": {
      "description": "The version of this format. The only one is 1.",
      "type": [
        "integer",
        "null"
      ],
      "format": "uint64",
      "maximum": 1,
      "minimum": 1
    }
  },
  "additionalProperties": false,
  "definitions": {
    "DefaultObject": {
      "description": "An object that `bookend install` creates.",
      "type": "object",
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
          "description": "For the chart's RBAC, where the plural cannot be guessed from `kind`.",
          "anyOf": [
            {
              "$ref": "#/definitions/Resource"
            },
            {
              "type": "null"
            }
          ]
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
          "description": "For the chart's RBAC: `cluster` marks a cluster-scoped custom kind.",
          "anyOf": [
            {
              "$ref": "#/definitions/Scope"
            },
            {
              "type": "null"
            }
          ]
        },
        "update": {
          "$ref": "#/definitions/Update"
        },
        "waitFor": {
          "description": "What to wait for before going on to the next default.",
          "anyOf": [
            {
              "$ref": "#/definitions/WaitFor"
            },
            {
              "type": "null"
            }
          ]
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
      "additionalProperties": false,
      "required": [
        "object"
      ]
    },
    "Dependent": {
      "description": "Has either `object` or `select`. Values may hold `${parent.PATH}`.",
      "type": "object",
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
          "description": "An object that the sidecar creates and repairs.",
          "anyOf": [
            {
              "$ref": "#/definitions/Manifest"
            },
            {
              "type": "null"
            }
          ]
        },
        "resource": {
          "description": "For the chart's RBAC, where the plural cannot be guessed from `kind`.",
          "anyOf": [
            {
              "$ref": "#/definitions/Resource"
            },
            {
              "type": "null"
            }
          ]
        },
        "retired": {
          "description": "No longer create it, and delete it where it exists.",
          "type": "boolean"
        },
        "scope": {
          "description": "For the chart's RBAC: `cluster` marks a cluster-scoped custom kind.",
          "anyOf": [
            {
              "$ref": "#/definitions/Scope"
            },
            {
              "type": "null"
            }
          ]
        },
        "select": {
          "description": "Objects that someone else creates.",
          "anyOf": [
            {
              "$ref": "#/definitions/Selector"
            },
            {
              "type": "null"
            }
          ]
        }
      },
      "additionalProperties": false
    },
    "Duration": {
      "type": "string",
      "pattern": "^([0-9]+(\\.[0-9]+)?(ms|s|m|h))+$"
    },
    "FieldPath": {
      "type": "string",
      "minLength": 1
    },
    "Filter": {
      "type": "object",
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
            "type": "array",
            "items": {
              "type": [
                "string",
                "number",
                "boolean",
                "null"
              ]
            },
            "minItems": 1
          },
          {
            "type": "object",
            "maxProperties": 1,
            "required": [
              "not"
            ]
          }
        ]
      },
      "minProperties": 1
    },
    "Force": {
      "description": "Removes finalizers from objects that are slow to go.",
      "type": "object",
      "properties": {
        "after": {
          "description": "How long after an object's deletion began.",
          "allOf": [
            {
              "$ref": "#/definitions/Duration"
            }
          ]
        },
        "finalizers": {
          "description": "The only finalizers that are removed.",
          "type": "array",
          "items": {
            "type": "string"
          },
          "minItems": 1
        }
      },
      "additionalProperties": false,
      "required": [
        "after",
        "finalizers"
      ]
    },
    "Install": {
      "type": "object",
      "properties": {
        "timeout": {
          "description": "How long the whole install may take. The default is 4m, inside Helm's five minutes.",
          "allOf": [
            {
              "$ref": "#/definitions/Duration"
            }
          ]
        }
      },
      "additionalProperties": false
    },
    "Labels": {
      "anyOf": [
        {
          "type": "string",
          "pattern": "\\S"
        },
        {
          "type": "object",
          "additionalProperties": {
            "type": "string"
          },
          "minProperties": 1
        }
      ]
    },
    "Manifest": {
      "type": "object",
      "properties": {
        "apiVersion": {
          "type": "string",
          "minLength": 1
        },
        "kind": {
          "type": "string",
          "minLength": 1
        },
        "metadata": {
          "type": "object",
          "properties": {
            "name": {
              "type": "string",
              "minLength": 1
            }
          },
          "required": [
            "name"
          ]
        }
      },
      "required": [
        "apiVersion",
        "kind",
        "metadata"
      ]
    },
    "OnFailure": {
      "oneOf": [
        {
          "description": "Exit with an error, which stops the uninstall.",
          "type": "string",
          "const": "fail"
        },
        {
          "description": "Report what is left and exit 0. A guard still refuses.",
          "type": "string",
          "const": "continue"
        }
      ]
    },
    "OnShutdown": {
      "description": "What the sidecar does on SIGTERM.",
      "type": "object",
      "properties": {
        "stages": {
          "description": "Names of `release` and `disarm` stages. The default is all of those.",
          "type": [
            "array",
            "null"
          ],
          "items": {
            "type": "string"
          }
        },
        "timeout": {
          "description": "The default is 25s. What is left of the pod's grace period is a limit too.",
          "allOf": [
            {
              "$ref": "#/definitions/Duration"
            }
          ]
        },
        "when": {
          "$ref": "#/definitions/When"
        }
      },
      "additionalProperties": false
    },
    "Parent": {
      "type": "object",
      "properties": {
        "dependents": {
          "description": "Created in this order, and deleted in reverse.",
          "type": [
            "array",
            "null"
          ],
          "items": {
            "$ref": "#/definitions/Dependent"
          }
        },
        "finalizer": {
          "description": "Holds a parent until its dependents are gone.",
          "type": "string"
        },
        "retired": {
          "description": "Only clean up: delete the dependents and take the finalizer off.",
          "type": "boolean"
        },
        "select": {
          "$ref": "#/definitions/Selector"
        }
      },
      "additionalProperties": false,
      "required": [
        "select",
        "finalizer"
      ]
    },
    "Reference": {
      "type": "object",
      "properties": {
        "configMap": {
          "description": "The field that names a ConfigMap in the object's namespace.",
          "allOf": [
            {
              "$ref": "#/definitions/FieldPath"
            }
          ]
        },
        "select": {
          "$ref": "#/definitions/Selector"
        },
        "touch": {
          "description": "The objects to wake instead of those that hold the reference.",
          "type": "array",
          "items": {
            "$ref": "#/definitions/Selector"
          },
          "minItems": 1
        }
      },
      "additionalProperties": false,
      "required": [
        "select",
        "configMap"
      ]
    },
    "Resource": {
      "type": "string",
      "pattern": "^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$"
    },
    "Scope": {
      "type": "string",
      "enum": [
        "cluster",
        "namespaced"
      ]
    },
    "Selector": {
      "description": "Picks objects of one resource. All the fields given must match.",
      "type": "object",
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
          "description": "A map of labels, or a label selector string.",
          "allOf": [
            {
              "$ref": "#/definitions/Labels"
            }
          ]
        },
        "message": {
          "description": "What a guard says when it refuses.",
          "type": [
            "string",
            "null"
          ]
        },
        "names": {
          "description": "Exact names.",
          "type": "array",
          "items": {
            "type": "string"
          },
          "minItems": 1
        },
        "namespaces": {
          "description": "The default is the plan's namespace. `[\"*\"]` is all of them.",
          "type": "array",
          "items": {
            "type": "string"
          },
          "minItems": 1
        },
        "resource": {
          "description": "`plural.group`, as RBAC spells it. A bare plural is in the core group.",
          "allOf": [
            {
              "$ref": "#/definitions/Resource"
            }
          ]
        },
        "scope": {
          "description": "`cluster` marks a cluster-scoped custom kind. Built-in kinds are known.",
          "anyOf": [
            {
              "$ref": "#/definitions/Scope"
            },
            {
              "type": "null"
            }
          ]
        },
        "where": {
          "description": "A map from field path to a value, a list (any of), null (absent) or `{not: ...}`.",
          "allOf": [
            {
              "$ref": "#/definitions/Filter"
            }
          ]
        },
        "withContents": {
          "description": "Lets `delete` remove a CRD or namespace that holds objects which the plan does not select.",
          "type": "boolean"
        }
      },
      "additionalProperties": false
    },
    "Sidecar": {
      "type": "object",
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
          "type": [
            "array",
            "null"
          ],
          "items": {
            "$ref": "#/definitions/Parent"
          }
        },
        "references": {
          "description": "Objects to wake when a ConfigMap that they name changes.",
          "type": [
            "array",
            "null"
          ],
          "items": {
            "$ref": "#/definitions/Reference"
          }
        }
      },
      "additionalProperties": false
    },
    "Stage": {
      "description": "A name and one verb.",
      "type": "object",
      "properties": {
        "delete": {
          "description": "Delete these, and wait until they and a workload's pods are gone.",
          "type": "array",
          "items": {
            "$ref": "#/definitions/Selector"
          },
          "minItems": 1
        },
        "disarm": {
          "description": "Set `failurePolicy: Ignore` on every webhook of these configurations.",
          "type": "array",
          "items": {
            "$ref": "#/definitions/Selector"
          },
          "minItems": 1
        },
        "finalizers": {
          "description": "For `release`: the finalizers to remove.",
          "type": "array",
          "items": {
            "type": "string"
          },
          "minItems": 1
        },
        "force": {
          "description": "For `delete`.",
          "anyOf": [
            {
              "$ref": "#/definitions/Force"
            },
            {
              "type": "null"
            }
          ]
        },
        "name": {
          "type": "string"
        },
        "patch": {
          "description": "Apply the stage's `with` to these.",
          "type": "array",
          "items": {
            "$ref": "#/definitions/Selector"
          },
          "minItems": 1
        },
        "release": {
          "description": "Remove the stage's `finalizers` from these.",
          "type": "array",
          "items": {
            "$ref": "#/definitions/Selector"
          },
          "minItems": 1
        },
        "stop": {
          "description": "Scale these workloads to zero, and wait until their pods are gone.",
          "type": "array",
          "items": {
            "$ref": "#/definitions/Selector"
          },
          "minItems": 1
        },
        "wait": {
          "description": "Wait until none of these is left.",
          "type": "array",
          "items": {
            "$ref": "#/definitions/Selector"
          },
          "minItems": 1
        },
        "with": {
          "description": "For `patch`: a JSON merge patch.",
          "type": "object",
          "additionalProperties": true
        }
      },
      "additionalProperties": false,
      "required": [
        "name"
      ]
    },
    "Teardown": {
      "type": "object",
      "properties": {
        "onFailure": {
          "$ref": "#/definitions/OnFailure"
        },
        "refuseIf": {
          "description": "Refuse to start when one of these matches something.",
          "type": [
            "array",
            "null"
          ],
          "items": {
            "$ref": "#/definitions/Selector"
          }
        },
        "refuseUnless": {
          "description": "Refuse to start when one of these matches nothing.",
          "type": [
            "array",
            "null"
          ],
          "items": {
            "$ref": "#/definitions/Selector"
          }
        },
        "stages": {
          "description": "Run in order. Each ends when its outcome is seen.",
          "type": [
            "array",
            "null"
          ],
          "items": {
            "$ref": "#/definitions/Stage"
          }
        },
        "timeout": {
          "description": "How long the whole teardown may take. The default is 4m, inside Helm's five minutes.",
          "allOf": [
            {
              "$ref": "#/definitions/Duration"
            }
          ]
        }
      },
      "additionalProperties": false
    },
    "Update": {
      "oneOf": [
        {
          "description": "Create it once, and keep users' edits.",
          "type": "string",
          "const": "never"
        },
        {
          "description": "Keep the fields given as written, and leave the others.",
          "type": "string",
          "const": "apply"
        }
      ]
    },
    "WaitFor": {
      "type": "object",
      "properties": {
        "condition": {
          "description": "The type of an entry in `status.conditions` that has to be True.",
          "type": "string",
          "minLength": 1
        },
        "where": {
          "description": "Conditions on fields, as in a selector.",
          "allOf": [
            {
              "$ref": "#/definitions/Filter"
            }
          ]
        }
      },
      "additionalProperties": false
    },
    "When": {
      "oneOf": [
        {
          "description": "Only when the operator is going away for good.",
          "type": "string",
          "const": "auto"
        },
        {
          "description": "On a restart too.",
          "type": "string",
          "const": "always"
        },
        {
          "description": "Not at all.",
          "type": "string",
          "const": "never"
        }
      ]
    }
  }
}
{{- end -}}
