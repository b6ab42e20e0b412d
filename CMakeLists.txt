cmake_minimum_required(VERSION 3.20.6...3.28.0 FATAL_ERROR)

project(NonrigidAdaGradReg)

set(NonrigidAdaGradReg_REPOSITORY_URL "" CACHE STRING
  "Where the repository is published, such as https://github.com/OWNER/NonrigidAdaGradReg")
set(_raw "${NonrigidAdaGradReg_REPOSITORY_URL}/raw/main")

set(EXTENSION_HOMEPAGE "${NonrigidAdaGradReg_REPOSITORY_URL}")
set(EXTENSION_CONTRIBUTORS "The NonrigidAdaGradReg contributors")
set(EXTENSION_DESCRIPTION "Deformable registration in about a second, with the error at every landmark. Research software, not a medical device.")
set(EXTENSION_ICONURL "${_raw}/Resources/NonrigidAdaGradReg.png")
set(EXTENSION_SCREENSHOTURLS "${_raw}/Resources/Screenshots/after.png")
set(EXTENSION_DEPENDS "PyTorch")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(NonrigidAdaGradReg)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
